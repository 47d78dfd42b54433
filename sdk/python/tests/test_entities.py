"""Tests of entities' turns."""

import contextlib
import sys
import unittest
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from shardkeel import App, Call, Fail, Reject, Reply, RetryAfter
from turns import NotMine, turn


@dataclass(slots=True)
class Item:
    n: int = 0


@dataclass
class State:
    n: int = 0
    one: Item | None = None
    items: list[Item] = field(default_factory=list)
    done: list[Item] = field(default_factory=list)
    named: dict[str, Item] = field(default_factory=dict)


@dataclass
class Key:
    shop: str
    at: datetime


class Case(unittest.TestCase):
    def setUp(self):
        self.app = App()
        self.type = self.app.entity("a", State)
        self.method = self.type.command(name="m")(lambda t: self.handler(t))

    def post(self, handler, kind="command", **members):
        self.handler = handler
        return turn(self.app, kind, **members)

    def failure(self, handler, kind="command", **members):
        with self.assertLogs("shardkeel"):
            reply = self.post(handler, kind, **members)
        self.assertEqual(reply.keys(), {"failure"})
        return reply["failure"]["detail"]


def state(**members):
    return {"n": 0, "one": None, "items": [], "done": [], "named": {}} | members


class States(Case):
    def test_a_state_is_sent_when_it_is_new_or_changed(self):
        self.assertEqual(self.post(lambda t: 1), {"result": 1, "state": state()})
        self.assertEqual(self.post(lambda t: 1, state=state(later=1)), {"result": 1})
        self.assertEqual(self.post(lambda t: setattr(t.state, "n", t.state.n + 1), state=state(n=2**63))["state"]["n"], 2**63 + 1)

    def test_unknown_members_are_kept_and_not_shown(self):
        def handler(t):
            t.state.items[1].n += 10
            t.state.done.append(t.state.items.pop(0))
            t.state.items.append(Item(3))
            t.state.named = {"k": replace(t.state.named["k"], n=6)}
            t.state = replace(t.state, n=1, one=Item(9))
            return t.state.done

        before = state(z=2**70, one={"n": 1, "o": 1}, items=[{"n": 1, "a": 1}, {"n": 2}], named={"k": {"n": 5, "c": 3}, "gone": {"d": 4}})
        after = state(n=1, z=2**70, one={"n": 9, "o": 1}, items=[{"n": 12}, {"n": 3}], done=[{"n": 1, "a": 1}])
        self.assertEqual(self.post(handler, state=before), {"result": [{"n": 1}], "state": after | {"named": {"k": {"n": 6, "c": 3}}}})

    def test_a_replaced_element_with_unknown_members_fails_the_turn(self):
        def handler(t):
            t.state.items = [replace(item, n=2) for item in t.state.items]

        self.assertEqual(self.post(handler, state=state(items=[{"n": 1}]))["state"]["items"], [{"n": 2}])
        self.assertIn("change elements in place", self.failure(handler, state=state(items=[{"n": 1, "later": 1}])))

    def test_unknown_members_are_kept_at_any_depth(self):
        @dataclass
        class Deep:
            grid: list[list[Item]] = field(default_factory=list)
            shelves: list[dict[str, Item]] = field(default_factory=list)

        self.app.entity("deep", Deep).command(name="m")(lambda t: self.handler(t))

        def shelve(t):
            t.state.shelves.reverse()
            t.state.shelves[0]["k"] = Item(2)

        after = self.post(shelve, type="deep", state={"shelves": [{}, {"k": {"n": 1, "later": 1}}]})["state"]
        self.assertEqual(after["shelves"], [{"k": {"n": 2, "later": 1}}, {}])
        before = {"grid": [[{"n": 1, "later": 1}]]}
        for handler in lambda t: t.state.grid[0].__setitem__(0, Item(2)), lambda t: t.state.grid.__setitem__(0, [Item(2)]):
            self.assertIn("change elements in place", self.failure(handler, type="deep", state=before))
        self.assertEqual(self.post(lambda t: t.state.grid.insert(0, []), type="deep", state=before)["state"]["grid"], [[], *before["grid"]])

    def test_the_reply_to_a_send_with_no_input_is_taken(self):
        @self.type.command()
        def settled(t, reply: Reply[None, None]):
            return reply.request

        self.assertIsNone(turn(self.app, method="settled", input={"message_id": "m", "from": "x", "request": {}, "result": {}})["result"])

    def test_a_state_that_would_not_load_is_not_stored(self):
        for value, why in (0.5, "state.n must be an integer"), (None, "state.n must be an integer"), (float("nan"), "JSON has no nan"):
            self.assertIn(why, self.failure(lambda t: setattr(t.state, "n", value)))

    def test_a_stored_state_that_does_not_fit_is_no_fault_of_the_caller(self):
        self.assertIn("state.n must be", self.failure(lambda t: 1, state={"n": "1"}))

    def test_hooks_and_migrations(self):
        self.type.on_start(lambda t: None)
        self.type.on_stop(lambda t: setattr(t.state, "n", 7))
        self.type.migration(to=3)(lambda version, old: State(old["count"] + version))
        self.assertEqual(turn(self.app, "start"), {"result": None})
        self.assertEqual(turn(self.app, "stop"), {"result": None, "state": state(n=7)})
        self.assertEqual(turn(self.app, "migrate", state_version=3, from_version=1, state={"count": 4})["state"], state(n=5))
        self.assertRaises(NotMine, self.post, lambda t: 1, state_version=2)


class Handlers(Case):
    def test_endings_discard_all_else(self):
        def ending(error):
            def handler(t):
                t.state.n = 1
                t.emit("e")
                raise error

            return self.post(handler)

        self.assertEqual(ending(RetryAfter(1.5)), {"retry_after_ms": 1500})
        self.assertEqual(ending(Fail("no", final=True)), {"failure": {"detail": "no", "final": True}})
        self.assertEqual(ending(Reject(409, "no", "\ud800")), {"rejection": {"status": 409, "code": "no", "detail": "?"}})
        self.assertIn("SystemExit", self.failure(lambda t: sys.exit()))
        self.assertIn("400 to 499", self.failure(lambda t: Reject(500, "no")))

    def test_an_input_that_does_not_fit_is_rejected(self):
        @self.type.command()
        def typed(t, item: Item):
            return item.n

        self.assertEqual(turn(self.app, method="typed", input={"n": 2.0, "later": 1})["result"], 2)
        self.assertEqual(turn(self.app, method="typed", input={"n": "2"})["rejection"]["code"], "invalid_input")

    def test_a_query_changes_nothing(self):
        self.type.query(name="q")(lambda t: self.handler(t))
        self.assertEqual(self.post(lambda t: setattr(t.state, "n", 1), "query", method="q"), {"result": None})
        self.assertIn("can change nothing", self.failure(lambda t: t.emit("e"), "query", method="q"))

    def test_what_another_copy_has_declared_waits(self):
        for kind, members in ("command", {"method": "new"}), ("command", {"type": "new"}), ("query", {}), ("view", {}), ("new", {}):
            self.assertRaises(NotMine, turn, self.app, kind, **members)

    def test_only_true_authorizes(self):
        self.type.authorize(lambda t: self.handler(t))
        self.assertEqual(self.post(lambda t: True, "authorize"), {"result": True})
        for value in None, False, 1, "yes":
            self.assertEqual(self.post(lambda t: value, "authorize")["rejection"]["status"], 403)

    def test_a_cancel_covers_what_its_own_turn_has_made(self):
        def handler(t):
            for name in "kept", "dropped":
                t.set_timer(name, self.method(), after=1)
                t.send(self.method().to("y"), name=name)
            t.cancel_timer("dropped")
            t.cancel_send("dropped")

        reply = self.post(handler)
        self.assertEqual([made["name"] for made in reply["timers"] + reply["sends"]], ["kept", "kept"])
        self.assertEqual(reply["cancel_timers"] + reply["cancel_sends"], ["dropped", "dropped"])

    def test_mistaken_effects_are_named(self):
        self.assertIn("add .to(id)", self.failure(lambda t: t.send(self.method())))
        self.assertIn("exactly one of after", self.failure(lambda t: t.set_timer("t", self.method())))
        self.assertIn("its own entity", self.failure(lambda t: t.set_timer("t", Call("m", type="b"), after=1)))
        self.assertIn("too many", self.failure(lambda t: self.method(t)))

    def test_mistaken_declarations_are_refused(self):
        async def later(t):
            pass

        def unfit(t, input: set):
            pass

        for function, why in (later, "async"), (unfit, "no form in JSON"), (lambda t, a, b: 1, "1 or 2"), (lambda *a: 1, "1 or 2"):
            self.assertRaisesRegex(TypeError, why, self.type.command(name="new"), function)
        for name, why in ("m", "twice"), ("view", "reserved"), ("_m", "not a name"):
            self.assertRaisesRegex(ValueError, why, self.type.command(name=name), lambda t: 1)
        self.assertRaisesRegex(TypeError, "a default", self.app.entity, "b", Key)
        self.assertRaisesRegex(TypeError, "a list", self.app.entity, "b", State, events="said")
        self.assertRaisesRegex(TypeError, "no key", self.type.table, "t", float, int)

    def test_presence_is_sent_only_when_it_is_set(self):
        self.app.entity("room", State, presence=True)
        self.assertEqual([declared.get("presence", "absent") for declared in self.app.manifest()["types"]], ["absent", True])


def op(name, **members):
    return {"op": name, "table": "log", "row_version": 2, "key_parts": "integer", **members}


class Tables(Case):
    def setUp(self):
        super().setUp()
        self.log = self.type.table("log", int, Any, row_version=2, migrate=lambda version, row: {"from": version, "was": row})

    def post(self, handler, kind="command", **members):
        return super().post(handler, kind, state=state(), **members)

    def test_appends_follow_the_highest_key(self):
        def handler(t):
            row = {"n": 1}
            first = self.log.append(t, row)
            row["n"] = 2
            self.log.put(t, 2**60, None, expire_at="never")
            self.log.delete(t, 0)
            self.log.clear(t)
            return [first, self.log.append(t, row)]

        writes = [op("put", key=8, value={"n": 1}), op("put", key=2**60, value=None, expire_at="never"), op("delete", key=0), op("clear")]
        writes.append(op("put", key=2**60 + 1, value={"n": 2}))
        self.assertEqual(self.post(handler, last_keys={"log": 7}), {"result": [8, 2**60 + 1], "writes": writes})

    def test_a_handler_runs_again_with_its_answers(self):
        def handler(t):
            with contextlib.suppress(Exception):
                rows = self.log.get_many(t, [1, 2])
                self.log.delete(t, 1)
                return [rows, self.log.scan(t, start=0, stop=9, limit=1), self.log.length(t)]

        gets, writes = [op("get", key=1), op("get", key=2)], [op("delete", key=1)]
        scan = op("scan", to=9, reverse=False, limit=1, **{"from": 0})
        answers = [
            {"read": gets[0], "rows": [{"key": 1, "value": "old", "from_version": 1}]},
            {"read": gets[1], "rows": []},
            {"read": scan, "rows": [{"key": 3, "value": "new"}]},
            {"read": op("length"), "length": 5},
        ]
        self.assertEqual(self.post(handler), {"reads": gets, "writes": []})
        self.assertEqual(self.post(handler, answers=answers[:2]), {"reads": [scan], "writes": writes})
        result = [[{"from": 1, "was": "old"}, None], [[3, "new"]], 5]
        self.assertEqual(self.post(handler, answers=answers), {"result": result, "writes": writes})
        self.assertIn("otherwise than in its last run", self.post(handler, answers=answers[1:])["failure"]["detail"])

    def test_many_keys_are_read_in_parts(self):
        def handler(t):
            return self.log.get_many(t, range(1025))

        answers = [{"read": read, "rows": []} for read in self.post(handler)["reads"]]
        self.assertEqual(self.post(handler, answers=answers)["reads"], [op("get", key=1024)])

    def test_a_handler_cannot_go_on_without_its_rows(self):
        def handler(t):
            with contextlib.suppress(BaseException):
                self.log.get(t, 1)
            self.log.clear(t)
            return "absent"

        self.assertEqual(self.post(handler), {"reads": [op("get", key=1)], "writes": []})

    def test_a_row_that_was_read_keeps_its_unknown_members(self):
        sales, key = self.type.table("sales", Key, Item), Key("a", datetime(2030, 1, 1, 1, tzinfo=timezone(timedelta(hours=1))))

        def handler(t):
            sales.put(t, key, Item(sales.get(t, key).n + 1))

        [read] = self.post(handler)["reads"]
        row = {"key": {"shop": "a", "at": "2030-01-01T00:00:00Z"}, "value": {"n": 1, "later": 1}}
        [write] = self.post(handler, answers=[{"read": read, "rows": [row]}])["writes"]
        self.assertEqual((write["key_parts"], write["value"]), ("shop:string at:time", {"n": 2, "later": 1}))

    def test_another_types_table_is_refused(self):
        other = self.app.entity("b", State).table("other", int, int)
        self.assertIn("a has no table other", self.failure(lambda t: other.append(t, 1)))


class Indexes(Case):
    def setUp(self):
        super().setUp()
        self.type.index(int, str, name="by_n")(lambda id, s: [(s.n, id)]).authorize(lambda access: access.caller == "ann")
        self.type.index(str, name="retired", listed=False)(lambda id, s: [(id, None)])

    def test_entries(self):
        entries = [[{"key": 4, "value": "x"}], [{"key": "x"}]]
        for reply in self.post(lambda t: setattr(t.state, "n", 4)), turn(self.app, "index", state={"n": 4}):
            self.assertEqual([index["entries"] for index in reply["indexes"]], entries)
        self.assertEqual(self.post(lambda t: t.delete()), {"result": None, "delete": True})
        self.assertEqual([index["name"] for index in self.app.manifest()["types"][0]["indexes"]], ["by_n"])

    def test_authorization(self):
        index = {"name": "by_n", "version": 1, "key": "integer"}
        self.assertEqual(turn(self.app, "authorize_index", index=index, caller="ann"), {"result": True})
        self.assertEqual(turn(self.app, "authorize_index", index=index, caller="bob")["rejection"]["status"], 403)
        self.assertRaises(NotMine, turn, self.app, "authorize_index", index=index | {"version": 2}, caller="ann")


class Consumers(unittest.TestCase):
    def test_a_part_that_does_not_follow_is_refused(self):
        app, taken = App(), []

        @app.consumer(["order"])
        def a(batch):
            taken.extend(change.id for part in batch.parts if part.continues("" if part.shard else "p") for change in part.changes)

        def part(shard):
            marks = {"follows": "p", "position": "q", "snapshot": "s", "begins_snapshot": False, "ends_snapshot": False}
            return marks | {"shard": shard, "changes": [{"id": f"o{shard}", "time": "2030-01-31T09:00:00.000Z"}]}

        reply = turn(app, "changes", input={"type": "order", "shards": 8, "parts": [part(0), part(7)]})
        self.assertEqual((reply, taken), ({"result": {"refused": {"7": ""}}}, ["o0"]))
