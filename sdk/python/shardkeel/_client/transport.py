"""Sends requests to whichever gateway answers, until a deadline."""

import http.client
import logging
import math
import re
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._json import loads
from .connections import BROKEN, Connection, Gateway, NotSent, read_body
from .errors import Problem, problem_of
from .keys import LocalTypes, MadeKey
from .retries import Attempts, Failure, Request, pause

log = logging.getLogger("shardkeel")

Token = str | Callable[[], str] | None

# A peer may close an idle connection just as a request leaves, whose outcome is then unknown.
# So a request that cannot be repeated takes only a connection that was in use a moment ago.
MAX_IDLE_SECONDS = 30.0
MAX_IDLE_SECONDS_UNREPEATABLE = 1.0

# An attempt with less time than this would mostly turn a clear refusal into an unknown outcome.
LEAST_ATTEMPT_SECONDS = 0.2


class Answer(NamedTuple):
    value: Any
    headers: http.client.HTTPMessage


class Stream(NamedTuple):
    response: http.client.HTTPResponse
    connection: Connection
    gateway: Gateway


def checked_seconds(name: str, seconds: float) -> float:
    if not 0 < seconds <= 86400:
        raise ValueError(f"{name} is {seconds}; give more than 0 and up to 86400 seconds")
    return seconds


def _bearer(token: str) -> str:
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise ValueError("the token is empty, or has a space, a line break or a character that is not ASCII")
    return "Bearer " + token


class Transport:
    def __init__(self, urls: Sequence[str], token: Token, timeout: float, attempt_timeout: float, tls: ssl.SSLContext | None) -> None:
        if not urls:
            raise ValueError("a client needs the URL of at least one gateway")
        if token is not None and not callable(token):
            _bearer(token)
        self._gateways = [Gateway(url, tls) for url in urls]
        self._current = self._gateways[0]
        self._token = token
        self._local_types = LocalTypes()
        self.timeout = checked_seconds("timeout", timeout)
        self._attempt_timeout = checked_seconds("attempt_timeout", attempt_timeout)

    def call(self, request: Request, timeout: float | None) -> Answer:
        seconds = self.timeout if timeout is None else checked_seconds("timeout", timeout)
        if isinstance(request.key, MadeKey) and request.entity_type and request.entity_type in self._local_types:
            request = replace(request, key=None)
        answer = self._persist(request, time.monotonic() + seconds + request.wait, time.sleep, stream=False)
        assert isinstance(answer, Answer)
        return answer

    def stream(self, request: Request, timeout: float, sleep: Callable[[float], None]) -> Stream:
        stream = self._persist(request, time.monotonic() + timeout, sleep, stream=True)
        assert isinstance(stream, Stream)
        return stream

    def leave(self, gateway: Gateway) -> None:
        """Has later attempts go to the next gateway, unless another thread has moved on already."""
        if self._current is gateway:
            self._current = self._gateways[(self._gateways.index(gateway) + 1) % len(self._gateways)]

    def close(self) -> None:
        for gateway in self._gateways:
            gateway.close()

    def _persist(self, request: Request, deadline: float, sleep: Callable[[float], None], *, stream: bool) -> Answer | Stream:
        attempts, failures, renewed = Attempts(request), 0, False
        patience = self._attempt_timeout + request.wait if request.repeatable else math.inf
        while True:
            try:
                headers = self._headers(request)
            except Exception as error:
                if attempts.in_doubt:
                    raise attempts.error(Problem(0, "no_token", f"the token function has raised {type(error).__name__}")) from error
                raise
            gateway, limit = self._current, min(deadline, time.monotonic() + patience)
            outcome = _attempt(gateway, request, headers, limit, stream)
            if not isinstance(outcome, Failure):
                return outcome
            if outcome.key == "refused" and outcome.problem.code == "invalid_request" and request.entity_type:
                self._local_types.add(request.entity_type)  # the whole type's refusal, unlike "busy"
            if attempts.drops_key(outcome) and time.monotonic() + LEAST_ATTEMPT_SECONDS < deadline:
                return self._persist(replace(request, key=None), deadline, sleep, stream=stream)
            if outcome.problem.code == "untrusted" and len(self._gateways) == 1:
                outcome = replace(outcome, passing=False)
            if outcome.passing and outcome.problem.code != "busy":
                self.leave(gateway)
            if time.monotonic() >= limit and not stream:
                patience *= 2  # the method may be slow, and not the gateway dead
            again = attempts.again(outcome)
            if outcome.problem.code == "unauthenticated" and outcome.not_applied and callable(self._token) and not renewed:
                again = renewed = True  # the token may have expired on its way
            seconds = outcome.retry_after + pause(failures)
            if not again or time.monotonic() + seconds + LEAST_ATTEMPT_SECONDS >= deadline:
                raise attempts.error(outcome.problem)
            log.info("a %s is sent again in %.2f s, after %s: %s", request.method, seconds, outcome.problem.code, outcome.problem.detail)
            sleep(seconds)
            failures += 1

    def _headers(self, request: Request) -> dict[str, str]:
        headers = dict(request.headers)
        if self._token is not None:
            headers["Authorization"] = _bearer(self._token() if callable(self._token) else self._token)
        if request.key is not None:  # quoted, or its own quotes and outer spaces would be lost
            headers["Idempotency-Key"] = '"' + request.key.replace("\\", "\\\\").replace('"', '\\"') + '"'
        if request.body:
            headers["Content-Type"] = "application/json"
        if request.wait:
            headers["Prefer"] = f"wait={request.wait}"
        return headers


def _attempt(gateway: Gateway, request: Request, headers: dict[str, str], deadline: float, stream: bool) -> Answer | Stream | Failure:
    try:
        connection = gateway.connect(deadline, MAX_IDLE_SECONDS if request.repeatable else MAX_IDLE_SECONDS_UNREPEATABLE)
    except NotSent as error:
        code = "untrusted" if isinstance(error.__cause__, ssl.SSLCertVerificationError) else "unreachable"
        return Failure(Problem(0, code, str(error)), not_applied=True, passing=True)
    try:
        response = connection.request(request.method, gateway.path + request.target, headers, request.body)
        if stream and response.status == 200 and response.headers.get_content_type() == "text/event-stream":
            return Stream(response, connection, gateway)
        body = read_body(response)
    except BaseException as error:
        connection.close()
        if isinstance(error, BROKEN):
            return Failure(Problem(0, "no_answer", f"{gateway.url} gave no whole answer: {error!r}"), not_applied=False, passing=True)
        if isinstance(error, ValueError):
            return Failure(Problem(0, "bad_answer", f"the answer of {gateway.url} is refused: {error}"), not_applied=False, passing=False)
        raise
    gateway.release(connection)
    try:
        return _judge(request, response, body, stream)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        # A proxy can make up any status after it has passed the request on.
        status = response.status
        why = "it is a redirect, so give the client the final URL" if 300 <= status < 400 else error
        problem = Problem(status, "bad_answer", f"the {status} of {gateway.url} is no gateway's answer: {why}")
        return Failure(problem, not_applied=False, passing=status in (408, 429) or status >= 500, retry_after=_retry_after(response))


def _judge(request: Request, response: http.client.HTTPResponse, body: bytes, stream: bool) -> Answer | Failure:
    """Raises an error for whatever a gateway would not have said."""
    status, media = response.status, response.headers.get_content_type()
    if status == 204 and request.method == "DELETE":
        return Answer(None, response.headers)
    if status in (200, 202) and media == "application/json" and not stream:
        return Answer(loads(body), response.headers)
    if status < 400 or media != "application/problem+json":
        raise ValueError(f"it is {media:.80}")
    document = loads(body)
    problem, outcome = problem_of(document)._replace(status=status), document["outcome"]
    replayed = response.headers.get("Idempotent-Replayed") == "true"
    # A handler can reject with 429 too, under a code of its own.
    passing = not replayed and (status in (503, 504) or status == 429 and problem.code == "busy")
    return Failure(problem, outcome == "not_applied", passing, replayed, _retry_after(response), document.get("key"))


def _retry_after(response: http.client.HTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if re.fullmatch(r"[0-9]{1,9}", seconds) else 0
