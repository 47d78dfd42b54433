"""Tests of what an endpoint does with a worker's HTTP requests."""

import contextlib
import hmac
import http.client
import io
import json
import os
import socket
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

from shardkeel import App
from shardkeel._host import server
from shardkeel._host.endpoint import Endpoint
from turns import posted

OLD, NEW = "the secret of last year", "the secret of this year"
MESSAGE = json.dumps(posted("message")).encode()


def signed(body=MESSAGE, secret=NEW, age=0, path="/v1/turn"):
    stamp = str(int(time.time()) - age)
    digest = hmac.digest(secret.encode(), f"{stamp}\nPOST\n{path}\n".encode() + body, "sha256")
    return {"Shardkeel-Timestamp": stamp, "Shardkeel-Signature": "v1=" + digest.hex()}


class Serving(unittest.TestCase):
    def setUp(self):
        self.app, self.handler = App(), mock.Mock(return_value="ran")
        self.app.service("a").method(name="m")(lambda _: self.handler())
        self.server = server.Server(Endpoint(self.app.manifest, self.app.answer, [OLD, NEW], 1000), "127.0.0.1", 0)
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()
        self.addCleanup(self.server.stop)

    def post(self, headers, body=MESSAGE, path="/v1/turn"):
        with contextlib.closing(http.client.HTTPConnection(*self.server.server_address, timeout=30)) as link:
            link.request("POST", path, body, headers)
            response = link.getresponse()
            return response.status, json.load(response)

    def test_either_secret_under_any_base_path(self):
        for secret in OLD, NEW:
            self.assertEqual(self.post(signed(secret=secret), path="/base/v1/turn"), (200, {"result": "ran"}))

    def test_nothing_runs_without_a_good_signature(self):
        unsigned = [signed(secret="another"), signed(body=b"{}"), signed(path="/v1/manifest"), signed() | {"Shardkeel-Signature": "é"}]
        self.assertEqual([self.post(headers)[0] for headers in unsigned], [401] * 4)
        self.assertEqual([self.post(headers, b"")[0] for headers in ({}, signed(b"", age=400), signed(b"", age=-400))], [401] * 3)
        self.handler.assert_not_called()

    def test_a_body_is_refused_before_it_is_read(self):
        refused = {"Content-Length": "1001"}, {"Content-Length": "-1"}, {"Transfer-Encoding": "chunked"}
        self.assertEqual([self.post(signed() | headers, None)[0] for headers in refused], [413, 411, 411])

    def test_an_unknown_method_is_an_outage(self):
        body = json.dumps(posted("message", method="new")).encode()
        self.assertEqual(self.post(signed(body), body)[0], 503)

    def test_connections_are_limited(self):
        with mock.patch.object(server, "MAX_CONNECTIONS", 1), socket.create_connection(self.server.server_address):
            self.assertRaises(OSError, self.post, signed())

    def test_a_stop_lets_a_running_turn_answer(self):
        began = threading.Event()

        def until_it_stops():
            began.set()
            while self.server.fileno() != -1:
                time.sleep(0.005)
            return "late"

        self.handler = until_it_stops
        with socket.create_connection(self.server.server_address, timeout=10) as idle, ThreadPoolExecutor() as pool:
            answer = pool.submit(self.post, signed())
            self.assertTrue(began.wait(30))
            self.server.stop()
            self.assertEqual((answer.result(), idle.recv(1)), ((200, {"result": "late"}), b""))

    def wsgi(self, application, headers):
        environ = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in headers.items()}
        environ |= {"REQUEST_METHOD": "POST", "SCRIPT_NAME": "", "PATH_INFO": "/v1/turn", "QUERY_STRING": ""}
        environ |= {"CONTENT_LENGTH": str(len(MESSAGE)), "wsgi.input": io.BytesIO(MESSAGE)}
        setup_testing_defaults(environ)
        start = mock.Mock()
        with contextlib.closing(validator(application)(environ, start)) as body:
            return json.loads(b"".join(body)).get("result"), start.call_args.args[0]

    def test_wsgi_with_a_secret_from_a_file(self):
        with tempfile.NamedTemporaryFile("w") as file, mock.patch.dict(os.environ, SHARDKEEL_REMOTE_SECRET_FILE=file.name):
            print(NEW, file=file, flush=True)
            application = self.app.wsgi()
        self.assertEqual(self.wsgi(application, signed()), ("ran", "200 OK"))
        self.assertEqual(self.wsgi(application, signed(secret=OLD)), (None, "401 Unauthorized"))

    def test_a_weak_secret_is_refused(self):
        with mock.patch.dict(os.environ, clear=True):
            for secret in None, "", "short", [], [NEW, " " * 20]:
                self.assertRaisesRegex(ValueError, "at least 16 bytes", self.app.wsgi, secret=secret)
