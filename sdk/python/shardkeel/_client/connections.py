"""HTTP/1.1 connections to one gateway. Nothing here repeats a request or follows a redirect."""

import contextlib
import http.client
import io
import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

CONNECT_SECONDS = 3.0
MAX_IDLE_CONNECTIONS = 32
MAX_ANSWER_BYTES = 64 << 20

BROKEN = (OSError, http.client.HTTPException)


class NotSent(Exception):
    """There was no connection, so no byte of the request has left."""


class Connection:
    """Serves one thread at a time, but any thread may interrupt it. No read outlasts `deadline`."""

    def __init__(self, link: http.client.HTTPConnection) -> None:
        self._link = link
        self._socket: socket.socket = link.sock
        self._response: http.client.HTTPResponse | None = None
        self.deadline = self.idle_since = 0.0
        self.silence: float | None = None  # if set, each read has this long, in place of the deadline
        link.auto_open = 0
        # The response reads through makefile, below. A socket's own time-out would begin anew with every byte.
        reader: Any = self
        setattr(link, "response_class", lambda _socket, method: http.client.HTTPResponse(reader, method=method))

    def request(self, method: str, target: str, headers: Mapping[str, str], body: bytes | None) -> http.client.HTTPResponse:
        self.allow_time()
        # A gateway refuses a large body before it has read it all, and its answer is then still to be had.
        with contextlib.suppress(ConnectionError):
            self._link.request(method, target, body, headers)
        self._response = self._link.getresponse()
        return self._response

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(_TimedReader(self, self._socket.makefile("rb", buffering=0)))

    def allow_time(self) -> None:
        left = self.silence or self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)

    def usable(self) -> bool:
        """Reports whether it is open and idle. One that the peer has closed is readable."""
        if self._link.sock is None:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return not selector.select(0)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which the reader is using

    def close(self) -> None:
        if self._response:
            self._response.close()
        self._link.close()


class _TimedReader(io.RawIOBase):
    def __init__(self, connection: Connection, raw: socket.SocketIO) -> None:
        self._connection, self._raw = connection, raw

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._connection.allow_time()
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


def read_body(response: http.client.HTTPResponse) -> bytes:
    body = response.read(MAX_ANSWER_BYTES + 1)
    if len(body) > MAX_ANSWER_BYTES:
        raise ValueError(f"it has more than {MAX_ANSWER_BYTES} bytes")
    if response.length:
        raise http.client.IncompleteRead(b"", response.length)
    return body


class Gateway:
    """A base URL, and its idle connections."""

    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("a gateway's URL takes no credentials; give the client a token")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment or not _visible(url):
            raise ValueError(f"{url!r} is not a gateway's URL, such as http://127.0.0.1:8080")
        self.url, self.path = url, parts.path.rstrip("/")
        self._tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        self._host, self._port = parts.hostname, parts.port or (443 if self._tls else 80)
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._process = os.getpid()

    def connect(self, deadline: float, max_idle_seconds: float) -> Connection:
        connection = self._reuse(max_idle_seconds) or self._dial(deadline)
        connection.deadline = deadline
        return connection

    def release(self, connection: Connection) -> None:
        """Takes back a connection whose answer has been read to its end."""
        connection.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > MAX_IDLE_CONNECTIONS:
                self._idle.pop(0).close()

    def close(self) -> None:
        self._forget_parent()
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _forget_parent(self) -> None:
        """After a fork, two processes would take each other's answers, and the lock's holder may be a thread of the other."""
        if self._process != os.getpid():
            inherited, self._idle, self._lock = self._idle, [], threading.Lock()
            self._process = os.getpid()
            for connection in inherited:
                connection.close()

    def _reuse(self, max_idle_seconds: float) -> Connection | None:
        self._forget_parent()
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                if time.monotonic() - connection.idle_since < max_idle_seconds and connection.usable():
                    return connection
                connection.close()
        return None

    def _dial(self, deadline: float) -> Connection:
        timeout = max(0.001, min(CONNECT_SECONDS, deadline - time.monotonic()))
        link = (
            http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._host, self._port, timeout=timeout)
        )
        try:
            link.connect()
        except OSError as error:
            link.close()
            raise NotSent(f"cannot connect to {self.url}: {error}") from error
        return Connection(link)


def _visible(text: str) -> bool:
    return all("!" <= character <= "~" for character in text)
