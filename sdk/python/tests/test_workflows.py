"""Tests of how a workflow's function is replayed."""

import contextlib
import unittest

from shardkeel import App, Call, Continue, Fail, Reject, RetryAfter, Signal, StepError
from turns import NotMine, turn

REFUSED = {"error": {"status": 409, "code": "no"}}
ATTEMPT = {"step": "a", "key": "k", "number": 2}
CHILD = Call("start", workflow="c")


def post(function, steps=None, **more):
    app = App()
    app.workflow(name="a", signals={"go": Signal(int)})(lambda w: function(w))
    return turn(app, "step" if "attempt" in more else "workflow", run={"seed": "s", "steps": steps or {}, "keys": {}, **more})


def did(reply):
    return ", ".join(f"{action['op']} {action['name']}" for action in reply["did"])


def throw(error):
    def raising(_):
        raise error

    return raising


class Replay(unittest.TestCase):
    def test_nothing_keeps_a_function_awake(self):
        caught = []

        def function(w):
            with contextlib.suppress(BaseException):
                try:
                    w.sleep("a", 1)
                except Exception as error:
                    caught.append(error)
                finally:
                    w.call("clean up", Call("m", singleton="s"))
            return "done"

        actions = [{"op": "sleep", "name": "a", "after_ms": 1000}, {"op": "get", "name": "a"}]
        self.assertEqual(post(function), {"did": actions, "waits": True})
        self.assertEqual(caught, [])
        self.assertEqual(did(post(function, {"a": {}})), "sleep a, get a, call clean up")

    def test_a_name_that_is_used_twice_ends_a_loop(self):
        def function(w):
            while True:
                w.sleep("a", 1)

        self.assertEqual(did(post(function, {"a": {}})), "sleep a, get a, sleep a")

    def test_all_waits_for_every_step_before_it_raises(self):
        def function(w):
            return w.all([w.child("a", CHILD), w.child("b", CHILD)])

        self.assertTrue(post(function, {"a": REFUSED})["waits"])
        self.assertEqual(post(function, {"a": REFUSED, "b": REFUSED})["step"], "a")
        self.assertEqual(post(function, {"a": {"result": 1}, "b": {}})["result"], [1, None])

    def test_first_follows_the_recorded_choice(self):
        def function(w):
            return w.first("race", w.timer("a", 1), w.next("b", "go")).step

        both = {"a": {}, "b": {}}
        self.assertTrue(post(function, both)["waits"])
        self.assertEqual(post(function, both | {"race": {"result": "b"}})["result"], "b")
        self.assertTrue(post(function, both | {"race": {"result": "gone"}})["waits"])

    def test_endings(self):
        def translating(w):
            try:
                w.sleep("a", 1)
            except StepError as error:
                raise Reject(402, error.code, "") from error

        reply = post(translating, {"a": REFUSED})
        self.assertEqual((reply["rejection"], reply["step"]), ({"status": 402, "code": "no", "detail": ""}, "a"))
        self.assertEqual(post(throw(Fail("why")))["failure"]["detail"], "why")
        self.assertEqual(post(throw(Continue(3)))["continue"], {"input": 3})
        for function in throw(KeyError("k")), throw(SystemExit()), throw(RetryAfter(1)), lambda _: {1}, lambda _: float("nan"):
            self.assertEqual(post(function).keys(), {"did", "bug"})

    def test_a_failure_hides_a_rejection_that_is_not_its_cause(self):
        def hiding(w):
            try:
                w.sleep("a", 1)
            except StepError:
                raise Fail("why")

        # With a step, the worker would make that step's rejection the run's problem.
        self.assertNotIn("step", post(hiding, {"a": REFUSED}))

    def test_an_undo_runs_after_the_function(self):
        def function(w):
            w.child("a", CHILD)
            w.undo("a", lambda: w.child("back", Call("start", w.key_of("a"), workflow="c")))
            raise Fail("why")

        self.assertEqual(did(post(function, undoing="a")), "child a, undo a, undoing a, key a")
        reply = post(function, {"back": {"result": 1}}, undoing="a", keys={"a": "k"})
        self.assertEqual((reply["did"][-2]["input"], reply["result"]), ("k", None))
        self.assertEqual(did(post(function, undoing="other")), "child a, undo a")

    def test_an_undo_fails_with_a_step_that_it_has_not_waited_for(self):
        def function(w):
            w.child("a", CHILD)
            w.undo("a", lambda: [w.child("back", CHILD), w.child("left", CHILD, detached=True), w.timer("late", 1)])
            raise Fail("why")

        self.assertEqual(post(function, {"back": REFUSED}, undoing="a").get("step"), "back")
        self.assertIsNone(post(function, {"back": {"result": 1}}, undoing="a")["result"])

    def test_an_undo_does_not_run_with_a_later_steps_values(self):
        def function(w):
            receipt, same = None, "x"
            for name in "ab":
                w.undo(name, lambda: w.child("back " + name, Call("start", [same, receipt, later], workflow="c")))
            receipt, same, later = 1, "x", 2
            raise Fail("why")

        reply = post(function, undoing="a")
        self.assertEqual(did(reply), "undo a, undo b, undoing a")
        self.assertIn("lambda name=name", reply["bug"])
        self.assertEqual(post(function, undoing="b")["did"][3]["input"], ["x", 1, 2])

    def test_random_values_replay(self):
        def function(w):
            return [w.random(name).random() for name in "aab"]

        first, again, other = post(function)["result"]
        self.assertEqual([again, post(function)["result"][0]], [first, first])
        self.assertNotIn(first, [other, post(function, seed="t")["result"][0]])


class Attempts(unittest.TestCase):
    def attempt(self, do):
        never = throw(AssertionError())
        return post(lambda w: [w.run("before", never), w.run("a", do), w.run("after", never)], attempt=ATTEMPT)

    def test_only_the_named_step_runs(self):
        self.assertEqual(self.attempt(lambda attempt: attempt), {"result": ["k", 2]})
        self.assertEqual(post(lambda w: w.run("other", throw(AssertionError())).get(), attempt=ATTEMPT), {"no_step": True})
        self.assertEqual(post(throw(KeyError()), attempt=ATTEMPT), {"no_step": True})

    def test_endings(self):
        self.assertEqual(self.attempt(throw(RetryAfter(1))), {"retry_after_ms": 1000})
        self.assertEqual(self.attempt(throw(Reject(402, "declined", "")))["rejection"]["status"], 402)
        self.assertIn("OSError('down')", self.attempt(throw(OSError("down")))["failure"]["detail"])
        self.assertIn("not JSON", self.attempt(lambda _: {1})["bug"])
        self.assertIn("used its Flow", post(lambda w: w.run("a", lambda _: w.now("b")), attempt=ATTEMPT)["bug"])


class Hosting(unittest.TestCase):
    def test_authorization(self):
        app = App()
        app.workflow(name="a")(lambda w: None).authorize(lambda access: access.caller == "ann" or access.caller)
        app.workflow(name="open")(lambda w: None)
        self.assertEqual(turn(app, "authorize_workflow", caller="ann"), {"result": True})
        self.assertEqual(turn(app, "authorize_workflow", caller="bob")["rejection"]["status"], 403)
        for name in "open", "new":
            self.assertRaises(NotMine, turn, app, "authorize_workflow", type=name)

    def test_an_input_that_no_longer_fits_parks_the_run(self):
        app = App()

        @app.workflow()
        def a(w, amount: int):
            return amount

        reply = turn(app, "workflow", input="5", run={"seed": "s", "steps": {}, "keys": {}})
        self.assertIn("input must be an integer", reply["bug"])

    def test_a_signal_has_its_declared_type(self):
        self.assertEqual(repr(post(lambda w: w.wait("a", "go"), {"a": {"result": 2.0}})["result"]), "2")
