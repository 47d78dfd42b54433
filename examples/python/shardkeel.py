"""Serves Shardkeel's remote protocol, version 1. Copy this file into your project."""

import base64
import contextlib
import hashlib
import hmac
import json
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

MAX_CLOCK_SKEW_SECONDS = 300
MAX_REQUEST_BYTES = 24 << 20  # the largest body of a webhook, in base64
MAX_READS = 1024  # in one reply

Json = dict[str, Any]
K = TypeVar("K")
V = TypeVar("V")


class Tick(TypedDict):
    name: str
    due: str


class WebhookRequest(TypedDict):
    body_base64: str
    headers: dict[str, list[str]]  # by lower-case name
    query: str


class Turn(TypedDict):
    kind: Literal[
        "command", "query", "view", "authorize", "message", "start", "stop", "migrate", "webhook", "index", "authorize_index",
        "workflow", "step", "authorize_workflow",
    ]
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
    index: NotRequired[Json]
    starter: NotRequired[str]
    run: NotRequired[Json]
    # A Table uses up the answers, raises the last keys, and notes its writes and its unanswered reads.
    answers: NotRequired[list[Json]]
    last_keys: NotRequired[dict[str, int]]
    _writes: NotRequired[list[Json]]
    _unanswered: NotRequired[Json]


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
    workflow: NotRequired[str]
    id: NotRequired[str]
    method: str
    input: NotRequired[object]
    delay_ms: NotRequired[int]
    reply_to: NotRequired[str]
    name: NotRequired[str]
    on_end: NotRequired[str]
    start: NotRequired[object]


class Step(TypedDict):
    type: NotRequired[str]
    singleton: NotRequired[str]
    id: NotRequired[str]
    method: str
    input: NotRequired[object]
    if_match: NotRequired[str]


class Transaction(TypedDict):
    steps: list[Step]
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
    transactions: NotRequired[list[Transaction]]
    events: NotRequired[list[Event]]
    expire_at: NotRequired[str]
    delete: NotRequired[bool]
    erase: NotRequired[dict[str, bool]]
    command: NotRequired[Command]


class NoResult(Exception):
    """Ends a turn with a reply that changes nothing."""

    reply: Json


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


class _Unanswered(BaseException):
    """Ends a run that needs rows. The worker posts the turn again with them."""


def as_sent(value: object) -> Any:
    """Returns a copy of a value as the worker would give it back."""
    return json.loads(json.dumps(value, allow_nan=False))


class Table(Generic[K, V]):
    """An ordered map, of which each entity has its own. List it in its type's "tables".

    The key is "string", "integer", "time" or "boolean", or a dict's parts, as in "customer:string placed:time".
    Each read runs the handler again from its start, so the handler must depend on nothing but its turn.
    """

    def __init__(self, name: str, key: str, *, ttl_ms: int = 0, row_version: int = 1, migrate: Callable[[int, Any], V] | None = None) -> None:
        if row_version > 1 and migrate is None:
            raise ValueError(f"row version {row_version} of table {name} has no migration from older versions")
        self.name, self.row_version, self.migrate = name, row_version, migrate
        self.declaration: Json = {"name": name, "key": " ".join(key.split()), "ttl_ms": ttl_ms, "row_version": row_version}

    def get(self, turn: Turn, key: K) -> V | None:
        return self.get_many(turn, [key])[0]

    def get_many(self, turn: Turn, keys: Iterable[K]) -> list[V | None]:
        """Costs one request, where a loop of get costs one for each key."""
        answers = self._read(turn, [self._op("get", key=key) for key in keys])
        return [self._value(answer["rows"][0]) if answer["rows"] else None for answer in answers]

    def scan(
        self, turn: Turn, *, equal: object = None, start: object = None, stop: object = None, after: K | None = None, reverse: bool = False, limit: int = 0
    ) -> list[tuple[K, V]]:
        """Returns the rows whose keys have the leading parts of equal, and whose next part is from start to before stop.

        The last key of a page, as after, gives the next page.
        """
        [answer] = self._read(turn, [self._op("scan", equal=equal, to=stop, after=after, reverse=reverse, limit=limit, **{"from": start})])
        return [(row["key"], self._value(row)) for row in answer["rows"]]

    def length(self, turn: Turn) -> int:
        return int(self._read(turn, [self._op("length")])[0]["length"])

    def put(self, turn: Turn, key: K, value: V, *, expire_at: str | None = None) -> None:
        """Sets a row. An expire_at, which is an RFC 3339 time or "never", takes the place of the table's ttl_ms."""
        self._write(turn, self._op("put", key=key, expire_at=expire_at) | {"value": as_sent(value)})
        if isinstance(key, int):
            last_keys = turn.setdefault("last_keys", {})
            last_keys[self.name] = max(last_keys.get(self.name, 0), key)

    def append(self: "Table[int, V]", turn: Turn, value: V, *, expire_at: str | None = None) -> int:
        """Adds a row after the highest key that the table has ever had, and returns its key. It needs no read."""
        key = turn.get("last_keys", {}).get(self.name, 0) + 1
        self.put(turn, key, value, expire_at=expire_at)
        return key

    def delete(self, turn: Turn, key: K) -> None:
        self._write(turn, self._op("delete", key=key))

    def clear(self, turn: Turn) -> None:
        self._write(turn, self._op("clear"))

    def _op(self, op: str, **members: object) -> Json:
        given = {name: as_sent(member) for name, member in members.items() if member is not None}
        return {"op": op, "table": self.name, "row_version": self.row_version, "key_parts": self.declaration["key"], **given}

    def _write(self, turn: Turn, write: Json) -> None:
        turn.setdefault("_writes", []).append(write)

    def _read(self, turn: Turn, reads: list[Json]) -> list[Json]:
        unused = turn.get("answers", [])
        answers, turn["answers"] = unused[: len(reads)], unused[len(reads) :]
        if any(answer["read"] != read for answer, read in zip(answers, reads)):
            raise Fail(f"the handler reads table {self.name} otherwise than in its last run; let it depend on nothing but its turn")
        if len(answers) < len(reads):
            turn.setdefault("_unanswered", {"reads": reads[len(answers) :][:MAX_READS], "writes": list(turn.get("_writes", []))})
            raise _Unanswered
        return answers

    def _value(self, row: Json) -> V:
        value: V = self.migrate(row["from_version"], row["value"]) if self.migrate and "from_version" in row else row["value"]
        return value


class Index:
    """Finds a type's entities by keys, which are as a Table's. List it in its type's "indexes".

    entries gives the keys and values of an id and a state, and must depend on nothing else. Raise the version when
    it changes. value is a JSON Schema. authorize gets a turn whose input is the query's range, and allows it with True.
    With listed=False it stays out of the manifest, and still gives its entries to a worker that follows another.
    """

    def __init__(
        self,
        name: str,
        key: str,
        entries: Callable[[str, Any], Iterable[tuple[object, object]]],
        *,
        version: int = 1,
        value: object = None,
        public: bool = False,
        by_caller: bool = False,
        authorize: Callable[[Turn], bool] | None = None,
        listed: bool = True,
    ) -> None:
        self.entries, self.authorize, self.listed = entries, authorize, listed
        self.identity: Json = {"name": name, "version": version, "key": " ".join(key.split())}
        self.declaration: Json = {**self.identity, "public": public, "by_caller": by_caller, "authorize": authorize is not None}
        if value is not None:
            self.declaration["value"] = value


def published(manifest: Mapping[str, Any]) -> Json:
    """Returns the manifest as the worker reads it."""
    types = [dict(declared) for declared in manifest.get("types", [])]
    for declared in types:
        if "tables" in declared:
            declared["tables"] = [table.declaration for table in declared["tables"]]
        if "indexes" in declared:
            declared["indexes"] = [index.declaration for index in declared["indexes"] if index.listed]
    return {**manifest, "types": types, "workflows": [workflow.declaration for workflow in manifest.get("workflows", [])]}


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


def _indexed(indexes: list[Index], entity: str, state: object) -> list[Json]:
    stored = as_sent(state)  # so that the entries are those which a build would make
    return [{**index.declaration, "entries": [{"key": k, "value": v} for k, v in index.entries(entity, stored)]} for index in indexes]


def _judge(indexes: list[Index], turn: Turn) -> tuple[int, object]:
    for index in indexes:
        if index.authorize and index.identity.items() <= turn["index"].items():
            if index.authorize(turn) is not True:
                raise Reject(403, "forbidden", "this query of the index is not allowed")
            return 200, {"result": True}
    return 503, {"error": "no such index"}


def _handle(indexes: list[Index], handlers: Handlers, turn: Turn) -> tuple[int, object]:
    if turn["kind"] == "index":
        return 200, {"result": None, "indexes": _indexed(indexes, turn["id"], turn["state"])}
    if turn["kind"] == "authorize_index":
        return _judge(indexes, turn)
    method = turn["method"] if turn["kind"] in ("command", "query", "view", "message") else "_" + turn["kind"]
    handler = handlers.get((turn["type"], method))
    if handler is None:
        # A newer copy of this program has published it, so timers and sends should wait.
        return 503, {"error": "no such handler"}
    reply: Json = dict(handler(turn))
    if "_writes" in turn:
        reply["writes"] = turn["_writes"]
    if indexes and turn["kind"] in ("command", "start", "stop") and reply.get("state") is not None and not reply.get("delete"):
        reply["indexes"] = _indexed(indexes, turn["id"], reply["state"])
    return 200, reply


def run(manifest: Mapping[str, Any], handlers: Handlers, turn: Turn) -> tuple[int, object]:
    if turn["kind"] in ("workflow", "step", "authorize_workflow"):
        hosts = [workflow for workflow in manifest.get("workflows", []) if workflow.declaration["name"] == turn["type"]]
        return (200, hosts[0].answer(turn)) if hosts else (503, {"error": "no such workflow"})
    types = [t for t in manifest.get("types", []) if t["name"] == turn["type"]]
    if "state_version" in turn and [t.get("state_version", 1) for t in types] != [turn["state_version"]]:
        # The worker follows another copy's manifest, and would store the reply's state under that version.
        return 503, {"error": "another state version"}
    try:
        outcome = _handle([index for t in types for index in t.get("indexes", [])], handlers, turn)
    except NoResult as ending:
        outcome = 200, ending.reply
    except BaseException:
        if "_unanswered" not in turn:
            raise
    # Whatever a handler has done after catching _Unanswered, it did without its rows.
    return (200, turn["_unanswered"]) if "_unanswered" in turn else outcome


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
                return 200, published(manifest)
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
