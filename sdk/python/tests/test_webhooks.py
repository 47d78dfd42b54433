"""Tests of the checks of a provider's request."""

import base64
import hmac
import time
import unittest

from shardkeel import Reject, WebhookRequest

BODY, KEY = b"\xff exact", b"the key"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def request(headers, body=BODY):
    return WebhookRequest({"body_base64": base64.b64encode(body).decode(), "headers": {k: [v] for k, v in headers.items()}, "query": ""})


def standard(key=KEY, age=0, version="v1"):
    stamp = str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"evt.{stamp}.".encode() + BODY, "sha256")).decode()
    return request({"webhook-id": "evt", "webhook-timestamp": stamp, "webhook-signature": f"v1,é {version},{signature}"})


class Webhooks(unittest.TestCase):
    def test_standard_webhooks(self):
        self.assertEqual(standard().verify_standard("", "whsec_b2xk", SECRET, "whsec_CHANGE ME"), "evt")
        for bad in standard(key=b"other"), standard(key=b""), standard(age=400), standard(age=-400), standard(version="v2"), request({}):
            self.assertRaises(Reject, bad.verify_standard, "", SECRET)
        for secret in "", "whsec_", "whsec_!!!!":
            self.assertRaises(ValueError, standard(key=b"").verify_standard, secret)

    def test_plain_hmac(self):
        digest = hmac.digest(KEY, BODY, "sha256")
        for value in digest.hex(), "sha256=" + digest.hex().upper(), "old, v1=" + base64.b64encode(digest).decode():
            request({"x-signature": value}).verify_hmac("X-Signature", "old", KEY.decode())
        for value in "", "é", digest.hex()[:-1], hmac.digest(b"", BODY, "sha256").hex():
            self.assertRaises(Reject, request({"x-signature": value}).verify_hmac, "X-Signature", "", KEY.decode())
        self.assertRaises(ValueError, request({}).verify_hmac, "X-Signature", " ")

    def test_a_body_that_does_not_fit_is_rejected(self):
        self.assertEqual(request({}, b"[1]").into(list[float]), [1.0])
        for body in BODY, b"[NaN]", b"[true]", b"[" * 100_000:
            self.assertRaises(Reject, request({}, body).into, list[float])
