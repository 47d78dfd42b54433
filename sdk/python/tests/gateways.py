"""A fake gateway, which gives each request the next of its scripted answers."""

import contextlib
import json
import socket
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from shardkeel import Client


def raw(status, media, body, **headers):
    def answer(request):
        request.send_response(status)
        for name, value in {"Content-Type": media, "Content-Length": len(body), **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        request.wfile.write(body)

    return answer


def ok(value=None, **headers):
    return raw(200, "application/json", json.dumps(value).encode(), **headers)


def problem(status, code, outcome="not_applied", key=None, **headers):
    document = {"status": status, "code": code, "outcome": outcome} | ({"key": key} if key else {})
    return raw(status, "application/problem+json", json.dumps(document).encode(), **headers)


def proxy(status, **headers):
    return raw(status, "text/html", b"<h1>no</h1>", **headers)


def drop(request):
    request.close_connection = True


def hang(request):
    """Says nothing more until the client has gone."""
    request.rfile.read(1)
    drop(request)


def then(*answers):
    return lambda request: [answer(request) for answer in answers]


def stream(*pieces, end=drop):
    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in pieces:
            request.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        end(request)

    return answer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        script = self.server.script
        self.server.seen.append(mock.Mock(path=self.path, headers=self.headers, body=self.body, port=self.client_address[1]))
        (script.pop(0) if len(script) > 1 else script[0])(self)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Case(unittest.TestCase):
    def setUp(self):
        for module in "transport", "watch", "progress":
            self.enterContext(mock.patch(f"shardkeel._client.{module}.pause", return_value=0.001))

    def gateway(self, *script, tls=None):
        """The last answer is repeated."""
        gateway = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Request))
        gateway.script, gateway.seen, gateway.url = list(script), [], f"http://127.0.0.1:{gateway.server_port}"
        if tls:
            gateway.socket, gateway.url = tls.wrap_socket(gateway.socket, server_side=True), gateway.url.replace("http", "https")
        threading.Thread(target=gateway.serve_forever, args=[0.002], daemon=True).start()
        self.addCleanup(gateway.shutdown)
        return gateway

    def closed_port(self):
        """Returns a URL whose port is ours, and takes no connection."""
        held = self.enterContext(socket.socket())
        held.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{held.getsockname()[1]}"

    def client(self, *script, **options):
        gateway = self.gateway(*script)
        self.seen = gateway.seen
        return self.enterContext(Client(gateway.url, **options))

    def sent(self, header):
        return [request.headers[header] for request in self.seen]
