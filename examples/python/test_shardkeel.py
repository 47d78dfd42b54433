"""Tests of what the bank does not use."""

import base64
import hmac
import time
import unittest
from typing import cast

from shardkeel import Fail, NoResult, Reject, Reply, RetryAfter, Turn, run, verify_hmac, verify_standard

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
