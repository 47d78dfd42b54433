"""Serves Shardkeel's remote protocol, version 1. Copy this file into your project."""

import hashlib
import hmac
import json
import time
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, NotRequired, TypedDict

MAX_CLOCK_SKEW_SECONDS = 300
MAX_REQUEST_BYTES = 16 << 20


class Turn(TypedDict):
    kind: Literal["command", "query", "view", "authorize", "message"]
    type: str
    id: str
    method: str
    input: Any
    state: Any
    caller: str
    time: str
    message_id: str
    traceparent: NotRequired[str]


class Timer(TypedDict):
    name: str
    method: str
    input: NotRequired[object]
    after_ms: NotRequired[int]
    at: NotRequired[str]
    every_ms: NotRequired[int]
    cron: NotRequired[str]


class Send(TypedDict):
    type: NotRequired[str]
    singleton: NotRequired[str]
    service: NotRequired[str]
    id: NotRequired[str]
    method: str
    input: NotRequired[object]
    delay_ms: NotRequired[int]
    reply_to: NotRequired[str]


class Event(TypedDict):
    name: str
    data: object


class Reply(TypedDict):
    result: object
    state: NotRequired[object]
    cancel_timers: NotRequired[list[str]]
    timers: NotRequired[list[Timer]]
    sends: NotRequired[list[Send]]
    events: NotRequired[list[Event]]
    expire_at: NotRequired[str]


class Reject(Exception):
    """Refuses a call with a status from 400 to 499. Nothing is changed."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.rejection = {"status": status, "code": code, "detail": detail}


# By type and method. An authorization goes to the method "_authorize", which no manifest can declare.
Handlers = Mapping[tuple[str, str], Callable[[Turn], Reply]]


def signed(secret: bytes, stamp: str, signature: str, method: str, path: str, body: bytes) -> bool:
    if not (stamp.isascii() and stamp.isdigit() and len(stamp) < 20):
        return False
    digest = hmac.new(secret, f"{stamp}\n{method}\n{path}\n".encode() + body, hashlib.sha256).hexdigest()
    fresh = abs(time.time() - int(stamp)) <= MAX_CLOCK_SKEW_SECONDS
    return hmac.compare_digest(f"v1={digest}".encode(), signature.encode()) and fresh


def encode(status: int, value: object) -> tuple[int, bytes]:
    return status, json.dumps(value, allow_nan=False).encode()


def run(handlers: Handlers, turn: Turn) -> tuple[int, object]:
    method = "_authorize" if turn["kind"] == "authorize" else turn["method"]
    handler = handlers.get((turn["type"], method))
    if handler is None:
        # A newer copy of this program has published it, so timers and sends should wait.
        return 503, {"error": "no such handler"}
    try:
        return 200, handler(turn)
    except Reject as refusal:
        return 200, {"rejection": refusal.rejection}


def server(address: tuple[str, int], secret: bytes, manifest: object, handlers: Handlers) -> ThreadingHTTPServer:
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
                return run(handlers, json.loads(body))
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
