"""Tests of what the bank does not use."""

import base64
import contextlib
import hmac
import time
import unittest
from collections.abc import Callable
from typing import Any, cast

from shardkeel import Fail, Index, Json, NoResult, Reject, Reply, RetryAfter, Table, Turn, published, run, verify_hmac, verify_standard

BODY, KEY = b"\xff exact", b"the key"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def request(headers: dict[str, str]) -> Turn:
    return cast(Turn, {"request": {"body_base64": base64.b64encode(BODY).decode(), "headers": {k: [v] for k, v in headers.items()}}})


def standard(key: bytes = KEY, age: int = 0, version: str = "v1") -> Turn:
    stamp = str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"evt.{stamp}.".encode() + BODY, "sha256")).decode()
    return request({"webhook-id": "evt", "webhook-timestamp": stamp, "webhook-signature": f"v1,é {version},{signature}"})


class Helper(unittest.TestCase):
    def test_standard_webhooks(self) -> None:
        self.assertEqual(verify_standard(standard(), "", "whsec_b2xk", SECRET), "evt")
        for turn in standard(key=b"other"), standard(key=b""), standard(age=400), standard(age=-400), standard(version="v2"), request({}):
            self.assertRaises(Reject, verify_standard, turn, "", SECRET)
        for secret in "", "whsec_", "whsec_!!!!":
            self.assertRaises(ValueError, verify_standard, standard(key=b""), secret)

    def test_plain_hmac(self) -> None:
        digest = hmac.digest(KEY, BODY, "sha256")
        for value in digest.hex(), "sha256=" + digest.hex().upper(), "old, v1=" + base64.b64encode(digest).decode():
            verify_hmac(request({"x-signature": value}), "X-Signature", "old", KEY.decode())
        for value in "", "é", digest.hex()[:-1], hmac.digest(b"", BODY, "sha256").hex():
            self.assertRaises(Reject, verify_hmac, request({"x-signature": value}), "X-Signature", "", KEY.decode())
        self.assertRaises(ValueError, verify_hmac, request({}), "X-Signature", " ")

    def test_endings_and_versions(self) -> None:
        def migrate(version: int, ending: NoResult) -> tuple[int, object]:
            def handler(_: Turn) -> Reply:
                raise ending

            turn = cast(Turn, {"kind": "migrate", "type": "a", "method": "", "state_version": version})
            return run({"types": [{"name": "a", "state_version": 2}]}, {("a", "_migrate"): handler}, turn)

        self.assertEqual(migrate(2, RetryAfter(1.5)), (200, {"retry_after_ms": 1500}))
        self.assertEqual(migrate(2, Fail("no", final=True)), (200, {"failure": {"detail": "no", "final": True}}))
        self.assertEqual(migrate(3, Fail("no"))[0], 503)


LOG = Table[int, Any]("log", "integer", row_version=2, migrate=lambda version, row: {"from": version, "was": row})
BY_N = Index("by_n", "n:integer  id:string", lambda id, n: [({"n": n, "id": id}, 1)], public=True, authorize=lambda turn: turn["caller"] == "ann")
RETIRED = Index("retired", "integer", lambda _id, _n: [], listed=False)
MANIFEST = {"types": [{"name": "a", "tables": [LOG], "indexes": [BY_N, RETIRED]}]}


def post(handler: Callable[[Turn], Reply] | None = None, **members: object) -> Any:
    turn = cast(Turn, {"kind": "command", "type": "a", "id": "x", "method": "m", **members})
    status, reply = run(MANIFEST, {("a", "m"): handler} if handler else {}, turn)
    return reply if status == 200 else status


def op(name: str, **members: object) -> Json:
    return {"op": name, "table": "log", "row_version": 2, "key_parts": "integer", **members}


class Tables(unittest.TestCase):
    def test_appends_follow_the_highest_key(self) -> None:
        def handler(turn: Turn) -> Reply:
            row = {"n": 1}
            first = LOG.append(turn, row)
            row["n"] = 2
            LOG.put(turn, 2**60, None, expire_at="never")
            LOG.delete(turn, 0)
            LOG.clear(turn)
            return {"result": [first, LOG.append(turn, row)]}

        writes = [op("put", key=8, value={"n": 1}), op("put", key=2**60, value=None, expire_at="never"), op("delete", key=0), op("clear")]
        self.assertEqual(post(handler, last_keys={"log": 7}), {"result": [8, 2**60 + 1], "writes": [*writes, op("put", key=2**60 + 1, value={"n": 2})]})

    def test_a_handler_runs_again_with_its_answers(self) -> None:
        def handler(turn: Turn) -> Reply:
            rows = LOG.get_many(turn, [1, 2])
            LOG.delete(turn, 1)
            return {"result": [rows, LOG.scan(turn, start=0, stop=9, limit=1), LOG.length(turn)]}

        gets, scan, writes = [op("get", key=1), op("get", key=2)], op("scan", to=9, reverse=False, limit=1, **{"from": 0}), [op("delete", key=1)]
        answers = [
            {"read": gets[0], "rows": [{"key": 1, "value": "old", "from_version": 1}]},
            {"read": gets[1], "rows": []},
            {"read": scan, "rows": [{"key": 3, "value": "new"}]},
            {"read": op("length"), "length": 5},
        ]
        self.assertEqual(post(handler), {"reads": gets, "writes": []})
        self.assertEqual(post(handler, answers=answers[:2]), {"reads": [scan], "writes": writes})
        self.assertEqual(post(handler, answers=answers), {"result": [[{"from": 1, "was": "old"}, None], [(3, "new")], 5], "writes": writes})
        self.assertIn("otherwise than in its last run", post(handler, answers=answers[1:])["failure"]["detail"])

    def test_many_keys_are_read_in_parts(self) -> None:
        def handler(turn: Turn) -> Reply:
            return {"result": LOG.get_many(turn, range(1025))}

        answers = [{"read": read, "rows": []} for read in post(handler)["reads"]]
        self.assertEqual(post(handler, answers=answers)["reads"], [op("get", key=1024)])

    def test_a_handler_cannot_go_on_without_its_rows(self) -> None:
        def handler(turn: Turn) -> Reply:
            with contextlib.suppress(BaseException):
                LOG.get(turn, 1)
            LOG.clear(turn)
            return {"result": "absent"}

        self.assertEqual(post(handler), {"reads": [op("get", key=1)], "writes": []})


class Indexes(unittest.TestCase):
    def test_entries(self) -> None:
        indexes = [{**BY_N.declaration, "entries": [{"key": {"n": 0, "id": "x"}, "value": 1}]}, {**RETIRED.declaration, "entries": []}]
        self.assertEqual(post(lambda _: {"result": 1, "state": 0}), {"result": 1, "state": 0, "indexes": indexes})
        self.assertEqual(post(lambda _: {"result": 1}), {"result": 1})
        self.assertEqual(post(kind="index", state=0), {"result": None, "indexes": indexes})
        self.assertEqual(published(MANIFEST)["types"][0]["indexes"], [BY_N.declaration])

    def test_authorization(self) -> None:
        index = {"name": "by_n", "version": 1, "key": "n:integer id:string"}
        self.assertEqual(post(kind="authorize_index", index=index, caller="ann"), {"result": True})
        self.assertEqual(post(kind="authorize_index", index=index, caller="bob")["rejection"]["status"], 403)
        self.assertEqual(post(kind="authorize_index", index=index | {"version": 2}, caller="ann"), 503)
