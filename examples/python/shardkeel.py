"""Serves Shardkeel's remote protocol, version 1. Copy this file into your project."""

import base64
import contextlib
import hashlib
import hmac
import json
import time
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, NotRequired, TypedDict

MAX_CLOCK_SKEW_SECONDS = 300
MAX_REQUEST_BYTES = 24 << 20  # the largest body of a webhook, in base64


class Tick(TypedDict):
    name: str
    due: str


class WebhookRequest(TypedDict):
    body_base64: str
    headers: dict[str, list[str]]  # by lower-case name
    query: str


class Turn(TypedDict):
    kind: Literal["command", "query", "view", "authorize", "message", "start", "stop", "migrate", "webhook"]
    type: str
    id: str
    method: str
    input: Any
    state: Any
    caller: str
    claims: NotRequired[dict[str, Any]]
    time: str
    timeout_ms: int
    message_id: str
    traceparent: NotRequired[str]
    exists: NotRequired[bool]
    state_version: NotRequired[int]
    from_version: NotRequired[int]
    timer: NotRequired[Tick]
    request: NotRequired[WebhookRequest]


class Timer(TypedDict):
    name: str
    method: str
    input: NotRequired[object]
    after_ms: NotRequired[int]
    at: NotRequired[str]
    every_ms: NotRequired[int]
    cron: NotRequired[str]
    zone: NotRequired[str]
    from_caller: NotRequired[bool]


class Send(TypedDict):
    type: NotRequired[str]
    singleton: NotRequired[str]
    service: NotRequired[str]
    id: NotRequired[str]
    method: str
    input: NotRequired[object]
    delay_ms: NotRequired[int]
    reply_to: NotRequired[str]
    name: NotRequired[str]


class Command(TypedDict):
    type: NotRequired[str]
    singleton: NotRequired[str]
    id: NotRequired[str]
    method: str
    key: str
    input: NotRequired[object]


class Event(TypedDict):
    name: str
    data: object


class Reply(TypedDict):
    result: object
    state: NotRequired[object]
    cancel_timers: NotRequired[list[str]]
    timers: NotRequired[list[Timer]]
    cancel_sends: NotRequired[list[str]]
    sends: NotRequired[list[Send]]
    events: NotRequired[list[Event]]
    expire_at: NotRequired[str]
    delete: NotRequired[bool]
    command: NotRequired[Command]


class NoResult(Exception):
    """Ends a turn with a reply that changes nothing."""

    reply: object


class Reject(NoResult):
    """Refuses a call with a status from 400 to 499. Nothing is changed."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.reply = {"rejection": {"status": status, "code": code, "detail": detail}}


class RetryAfter(NoResult):
    """Has a timer or a send run again after a pause, and uses no attempt."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.reply = {"retry_after_ms": max(0, round(seconds * 1000))}


class Fail(NoResult):
    """Uses an attempt of a timer or a send. A final failure makes it a dead letter at once."""

    def __init__(self, detail: str, *, final: bool = False) -> None:
        super().__init__(detail)
        self.reply = {"failure": {"detail": detail, "final": final}}


# By type and method. The other kinds of turn go to methods that no manifest can declare:
# "_authorize", "_start", "_stop" and "_migrate" of their type, and "_webhook" of a webhook's name.
Handlers = Mapping[tuple[str, str], Callable[[Turn], Reply]]


def fresh(stamp: str) -> bool:
    return stamp.isascii() and stamp.isdigit() and len(stamp) < 20 and abs(time.time() - int(stamp)) <= MAX_CLOCK_SKEW_SECONDS


def signed(secret: bytes, stamp: str, signature: str, method: str, path: str, body: bytes) -> bool:
    digest = hmac.new(secret, f"{stamp}\n{method}\n{path}\n".encode() + body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(f"v1={digest}".encode(), signature.encode()) and fresh(stamp)


def webhook_body(turn: Turn) -> bytes:
    return base64.b64decode(turn["request"]["body_base64"])


def verify_standard(turn: Turn, *secrets: str) -> str:
    """Checks a webhook's request by Standard Webhooks, and returns its id. A secret is "whsec_" and then base64."""
    event, stamp = (turn["request"]["headers"].get(name, [""])[0] for name in ("webhook-id", "webhook-timestamp"))
    if not event or not fresh(stamp):
        raise Reject(401, "invalid_signature", "webhook-id is missing, or webhook-timestamp is not within five minutes of now")
    keys = []
    for key in (secret.strip().removeprefix("whsec_") for secret in secrets):
        with contextlib.suppress(ValueError):  # another may match
            keys.append(base64.b64decode(key + "=" * (-len(key) % 4), altchars=b"-_", validate=True))
    fields = " ".join(turn["request"]["headers"].get("webhook-signature", [])).split()
    try:
        _verify(keys, f"{event}.{stamp}.".encode() + webhook_body(turn), [field[3:].rstrip(",") for field in fields if field.startswith("v1,")])
    except Reject:
        if len(keys) < len(secrets):
            raise ValueError("a webhook's secret is malformed") from None
        raise
    return event


def verify_hmac(turn: Turn, header: str, *secrets: str) -> None:
    """Checks that a header has the body's HMAC-SHA256, in hex or base64, after any prefix such as "sha256=".

    That covers no header and never expires, so take the command's key from the body.
    """
    fields = " ".join(turn["request"]["headers"].get(header.lower(), [])).replace(",", " ").split()
    keys = [secret.encode() for secret in secrets if secret.strip()]
    _verify(keys, webhook_body(turn), [field.rstrip("=").rpartition("=")[2] for field in fields])


def _verify(keys: list[bytes], message: bytes, signatures: list[str]) -> None:
    # Anyone can sign with an empty key, which is what an unset variable gives.
    digests = [hmac.digest(key, message, "sha256") for key in keys if key]
    if not digests:
        raise ValueError("the webhook's secret is empty or malformed")
    forms = [form for d in digests for form in (d.hex().encode(), d.hex().upper().encode(), base64.b64encode(d), base64.urlsafe_b64encode(d))]
    if not any(hmac.compare_digest(form.rstrip(b"="), signature.encode().rstrip(b"=")) for form in forms for signature in signatures):
        raise Reject(401, "invalid_signature", "no signature matches; check the secret, and that nothing on the way changes the body")


def encode(status: int, value: object) -> tuple[int, bytes]:
    return status, json.dumps(value, allow_nan=False).encode()


def run(manifest: Mapping[str, Any], handlers: Handlers, turn: Turn) -> tuple[int, object]:
    if "state_version" in turn:
        versions = [t.get("state_version", 1) for t in manifest.get("types", []) if t["name"] == turn["type"]]
        if versions != [turn["state_version"]]:
            # The worker follows another copy's manifest, and would store the reply's state under that version.
            return 503, {"error": "another state version"}
    method = turn["method"] if turn["kind"] in ("command", "query", "view", "message") else "_" + turn["kind"]
    handler = handlers.get((turn["type"], method))
    if handler is None:
        # A newer copy of this program has published it, so timers and sends should wait.
        return 503, {"error": "no such handler"}
    try:
        return 200, handler(turn)
    except NoResult as ending:
        return 200, ending.reply


def server(address: tuple[str, int], secret: bytes, manifest: Mapping[str, Any], handlers: Handlers) -> ThreadingHTTPServer:
    """Returns a server that listens. Call its serve_forever."""

    class Request(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # or each body waits for the acknowledgement of its headers
        timeout = 60  # longer than the worker keeps an idle connection

        def do_GET(self) -> None:
            try:
                status, body = encode(*self.route())
            except BaseException:
                # Also sys.exit, and a reply that is not JSON. A dropped connection would
                # pass for an outage, which timers and sends wait out for ever.
                traceback.print_exc()
                status, body = encode(500, {"error": "the handler failed"})
            self.answer(status, body)

        do_POST = do_GET

        def route(self) -> tuple[int, object]:
            length = self.headers.get("Content-Length", "0")
            if not length.isdecimal() or len(length) > 10 or int(length) > MAX_REQUEST_BYTES:
                self.close_connection = True
                return 413, {"error": "the request is too large"}
            try:
                body = self.rfile.read(int(length))
            except OSError:
                self.close_connection = True
                return 408, {"error": "the request did not arrive"}
            stamp, signature = self.headers.get("Shardkeel-Timestamp", ""), self.headers.get("Shardkeel-Signature", "")
            if not signed(secret, stamp, signature, self.command, self.path, body):
                return 401, {"error": "the signature is wrong or too old"}
            if (self.command, self.path) == ("GET", "/v1/manifest"):
                return 200, manifest
            if (self.command, self.path) == ("POST", "/v1/turn"):
                return run(manifest, handlers, json.loads(body))
            return 404, {"error": "no such path"}

        def answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256  # a worker opens many connections at once

    return Server(address, Request)
