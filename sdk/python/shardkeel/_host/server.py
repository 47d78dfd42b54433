"""Puts an endpoint behind the standard library's HTTP server, or behind WSGI."""

import contextlib
import json
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from .endpoint import Endpoint

MAX_CONNECTIONS = 1024
STOP_SECONDS = 25  # within the 30 that Kubernetes allows by default


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each body waits for the acknowledgement of its headers
    timeout = 60  # longer than the worker keeps an idle connection
    server: "Server"

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a worker has given up, or has died
            super().handle()

    def do_GET(self) -> None:
        status, body = self.server.endpoint.respond(self.command, self.path, lambda name: self.headers.get(name, ""), self.rfile.read)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != 200 or self.server.stopping:  # an unread body would be taken for the next request
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    """Has a thread for each connection."""

    request_queue_size = 256  # a worker opens many connections at once

    def __init__(self, endpoint: Endpoint, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.endpoint, self.stopping = endpoint, False
        self._open: set[socket.socket] = set()
        self._changed = threading.Condition()
        super().__init__((host, port), _Request)
        self.url = f"http://[{host}]:{self.server_address[1]}" if ":" in host else f"http://{host}:{self.server_address[1]}"

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would wait for the host's name from DNS

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._changed:
            if len(self._open) >= MAX_CONNECTIONS:
                return False  # it is closed, which a worker takes for an outage
            self._open.add(request)
            return True

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            self._open.discard(request)
            self._changed.notify_all()
        super().shutdown_request(request)

    def stop(self) -> None:
        """Takes no more requests, and waits for the answers to those that are running."""
        self.stopping = True
        self.shutdown()
        self.server_close()
        with self._changed:
            for connection in self._open:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)  # which ends an idle one
            self._changed.wait_for(lambda: not self._open, STOP_SECONDS)


def serve(endpoint: Endpoint, host: str, port: int) -> None:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server = Server(endpoint, host, port)
        accepting = threading.Thread(target=server.serve_forever, daemon=True)
        accepting.start()
        with contextlib.suppress(KeyboardInterrupt):
            print(json.dumps({"msg": "listening", "url": server.url}), file=sys.stderr, flush=True)
            while accepting.is_alive():
                accepting.join(1)  # the signal may have gone to another thread, which would not end a longer wait
        server.stop()
    finally:
        signal.signal(signal.SIGTERM, before)


def wsgi(endpoint: Endpoint) -> WSGIApplication:
    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def header(name: str) -> str:
            return str(environ.get("CONTENT_LENGTH" if name == "Content-Length" else "HTTP_" + name.upper().replace("-", "_"), ""))

        status, body = endpoint.respond(environ["REQUEST_METHOD"], environ.get("PATH_INFO", ""), header, environ["wsgi.input"].read)
        start_response(f"{status} {HTTPStatus(status).phrase}", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
        return [body]

    return application
