"""Tests of how a workflow's function is replayed."""

import contextlib
import unittest
from collections.abc import Callable
from typing import Any, cast

from shardkeel import Fail, Json, Reject, RetryAfter, Turn, run
from workflows import Attempt, Continue, Flow, StepError, Workflow

REFUSED = {"error": {"status": 409, "code": "no"}}
ATTEMPT = {"step": "a", "key": "k", "number": 2}


def post(function: Callable[[Flow], object], steps: Json | None = None, **more: object) -> Json:
    posted: Json = {"seed": "s", "steps": steps or {}, "keys": {}, **more}
    turn = cast(Turn, {"kind": "step" if "attempt" in more else "workflow", "type": "w", "id": "1", "input": {}, "run": posted})
    return cast(Json, run({"workflows": [Workflow("w", lambda w, _: function(w))]}, {}, turn)[1])


def did(reply: Json) -> str:
    return ", ".join(f"{action['op']} {action['name']}" for action in reply["did"])


def throw(error: BaseException) -> Callable[[Any], object]:
    def raising(_: object) -> None:
        raise error

    return raising


class Replay(unittest.TestCase):
    def test_nothing_keeps_a_function_awake(self) -> None:
        caught: list[Exception] = []

        def function(w: Flow) -> object:
            with contextlib.suppress(BaseException):
                try:
                    w.sleep("a", 1)
                except Exception as error:
                    caught.append(error)
                finally:
                    w.call("clean up", "m", singleton="s")
            return "done"

        self.assertEqual(post(function), {"did": [{"op": "sleep", "name": "a", "after_ms": 1000}, {"op": "get", "name": "a"}], "waits": True})
        self.assertEqual(caught, [])
        self.assertEqual(did(post(function, {"a": {}})), "sleep a, get a, call clean up")

    def test_a_name_that_is_used_twice_ends_a_loop(self) -> None:
        def function(w: Flow) -> None:
            while True:
                w.sleep("a", 1)

        self.assertEqual(did(post(function, {"a": {}})), "sleep a, get a, sleep a")

    def test_all_waits_for_every_step_before_it_raises(self) -> None:
        def function(w: Flow) -> object:
            return w.all([w.child("a", "c"), w.child("b", "c")])

        self.assertTrue(post(function, {"a": REFUSED})["waits"])
        self.assertEqual(post(function, {"a": REFUSED, "b": REFUSED})["step"], "a")
        self.assertEqual(post(function, {"a": {"result": 1}, "b": {}})["result"], [1, None])

    def test_first_follows_the_recorded_choice(self) -> None:
        def function(w: Flow) -> object:
            return w.first("race", w.timer("a", 1), w.next("b", "go")).step

        both: Json = {"a": {}, "b": {}}
        self.assertTrue(post(function, both)["waits"])
        self.assertEqual(post(function, both | {"race": {"result": "b"}})["result"], "b")
        self.assertTrue(post(function, both | {"race": {"result": "gone"}})["waits"])

    def test_endings(self) -> None:
        def translating(w: Flow) -> None:
            try:
                w.sleep("a", 1)
            except StepError as error:
                raise Reject(402, error.code, "") from error

        self.assertEqual(post(translating, {"a": REFUSED}) | {"did": []}, {"did": [], "rejection": {"status": 402, "code": "no", "detail": ""}, "step": "a"})
        self.assertEqual(post(throw(Fail("why")))["failure"]["detail"], "why")
        self.assertEqual(post(throw(Continue(3)))["continue"], {"input": 3})
        for function in throw(KeyError("k")), throw(SystemExit()), throw(RetryAfter(1)), lambda _: {1}, lambda w: w.child("a", "c", {1}):
            self.assertEqual(post(function).keys(), {"did", "bug"})

    def test_a_failure_hides_a_rejection_that_is_not_its_cause(self) -> None:
        def hiding(w: Flow) -> None:
            try:
                w.sleep("a", 1)
            except StepError:
                raise Fail("why")

        # With a step, the worker would make that step's rejection the run's problem.
        self.assertNotIn("step", post(hiding, {"a": REFUSED}))

    def test_an_undo_runs_after_the_function(self) -> None:
        def function(w: Flow) -> None:
            w.child("a", "c")
            w.undo("a", lambda: w.child("back", "c", w.key_of("a")))
            raise Fail("why")

        self.assertEqual(did(post(function, undoing="a")), "child a, undo a, undoing a, key a")
        reply = post(function, undoing="a", keys={"a": "k"})
        self.assertEqual((reply["did"][-1]["input"], reply["result"]), ("k", None))
        self.assertEqual(did(post(function, undoing="other")), "child a, undo a")

    def test_random_values_replay(self) -> None:
        def function(w: Flow) -> object:
            return [w.random(name).random() for name in "aab"]

        first, again, other = post(function)["result"]
        self.assertEqual([again, post(function)["result"][0]], [first, first])
        self.assertNotIn(first, [other, post(function, seed="t")["result"][0]])


class Attempts(unittest.TestCase):
    def attempt(self, do: Callable[[Attempt], object]) -> Json:
        return post(lambda w: [w.run("before", throw(AssertionError())), w.run("a", do), w.run("after", throw(AssertionError()))], attempt=ATTEMPT)

    def test_only_the_named_step_runs(self) -> None:
        self.assertEqual(self.attempt(lambda attempt: attempt), {"result": ["k", 2]})
        self.assertEqual(post(lambda w: w.run("other", throw(AssertionError())).get(), attempt=ATTEMPT), {"no_step": True})
        self.assertEqual(post(throw(KeyError()), attempt=ATTEMPT), {"no_step": True})

    def test_endings(self) -> None:
        self.assertEqual(self.attempt(throw(RetryAfter(1))), {"retry_after_ms": 1000})
        self.assertEqual(self.attempt(throw(Reject(402, "declined", "")))["rejection"]["status"], 402)
        self.assertIn("OSError('down')", self.attempt(throw(OSError("down")))["failure"]["detail"])
        self.assertIn("not JSON", self.attempt(lambda _: {1})["bug"])
        self.assertIn("used its Flow", post(lambda w: w.run("a", lambda _: w.now("b")), attempt=ATTEMPT)["bug"])


class Hosting(unittest.TestCase):
    def test_authorization(self) -> None:
        def judge(name: str, caller: str) -> tuple[int, Any]:
            workflows = [Workflow("w", lambda w, _: None, authorize=lambda turn: turn["caller"] == "ann"), Workflow("open", lambda w, _: None)]
            return run({"workflows": workflows}, {}, cast(Turn, {"kind": "authorize_workflow", "type": name, "caller": caller}))

        self.assertEqual(judge("w", "ann"), (200, {"result": True}))
        self.assertEqual([judge(name, "bob")[1]["rejection"]["status"] for name in ("w", "open")], [403, 403])
        self.assertEqual(judge("new", "ann")[0], 503)
