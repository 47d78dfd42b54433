"""An event stream that outlasts its connections."""

import logging
import math
import threading
from typing import Self

from .._json import loads
from .connections import BROKEN, MAX_ANSWER_BYTES
from .errors import Problem, ReadFailed
from .results import Event
from .retries import Request, pause
from .transport import Stream, Transport, checked_seconds

log = logging.getLogger("shardkeel")


class _Closed(Exception):
    pass


class Watch:
    """Iterates over events, in order and with no gap or repeat. One thread reads it, and any may close it.

    It connects again for as long as it takes, and raises ReadFailed only for a refusal that would not pass.
    """

    def __init__(self, transport: Transport, target: str, after: str | None, silence: float) -> None:
        if after is not None and not (after and after.isascii() and after.isprintable()):
            raise ValueError(f"{after!r:.80} is not the cursor of an event")
        self.cursor = after  # that of the last event that was returned
        self._transport, self._target, self._silence = transport, target, checked_seconds("silence", silence)
        self._closed = threading.Event()
        self._reading = threading.Lock()
        self._failures = 0  # connections in a row that have ended before a whole frame
        self._stream: Stream | None = None
        self._connect(transport.timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        with self._reading:
            try:
                return self._next()
            except _Closed:
                self._disconnect()
                raise StopIteration from None
            except BaseException:
                self._disconnect()  # it may be in the middle of a frame
                raise

    def close(self) -> None:
        """Ends the iteration, also one that another thread is waiting in."""
        self._closed.set()
        if stream := self._stream:
            stream.connection.interrupt()
        if self._reading.acquire(blocking=False):  # or else the reader disconnects
            try:
                self._disconnect()
            finally:
                self._reading.release()

    def _next(self) -> Event:
        while not self._closed.is_set():
            stream = self._stream
            if stream is None:
                self._sleep(pause(self._failures))
                self._failures += 1
                try:
                    self._connect(math.inf)
                except (ReadFailed, _Closed):
                    raise
                except Exception as error:  # the token function's, whose issuer may be away for a while
                    log.warning("a watch could not get a token, and tries again: %s", type(error).__name__)
                continue
            try:
                event = _read_frame(stream)
            except BROKEN as error:
                self._disconnect()
                if not self._closed.is_set():
                    log.info("a watch has lost %s, and connects again: %r", stream.gateway.url, error)
                    self._transport.leave(stream.gateway)
                continue
            except (ValueError, RecursionError) as error:
                raise ReadFailed(Problem(200, "bad_answer", f"an event from {stream.gateway.url} is refused: {error}")) from error
            self._failures = 0
            if event:
                self.cursor = event.cursor
                return event
        raise _Closed

    def _connect(self, timeout: float) -> None:
        # Who accepts a stream alone is taken for a browser, and gets renamed events and no problems.
        headers = {"Accept": "text/event-stream, application/problem+json"}
        if self.cursor:
            headers["Last-Event-ID"] = self.cursor
        self._stream = self._transport.stream(Request("GET", self._target, headers=headers), timeout, self._sleep)
        self._stream.connection.silence = self._silence

    def _disconnect(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.connection.close()

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise _Closed


def _read_frame(stream: Stream) -> Event | None:
    """Returns None for a frame with no event, such as a keep-alive. One that is cut short counts for nothing."""
    fields: dict[bytes, bytes] = {}
    room = MAX_ANSWER_BYTES
    while True:
        line = stream.response.readline(room + 1)
        room -= len(line)
        if room < 0:
            raise ValueError(f"it has more than {MAX_ANSWER_BYTES} bytes")
        if not line.endswith(b"\n"):
            raise ConnectionError("the stream has ended")
        name, colon, value = line.rstrip(b"\r\n").partition(b":")
        if not name and not colon:
            break
        if name in (b"id", b"event", b"data"):
            fields[name] = value.removeprefix(b" ")
    if b"data" not in fields:
        return None
    if not fields.get(b"id") or b"event" not in fields:
        raise ValueError("it lacks an id or a name")
    return Event(loads(fields[b"data"]), fields[b"event"].decode(), fields[b"id"].decode("ascii"))
