"""Tests of when a call is sent again, and of what its caller is told."""

import json
import os
import ssl
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from gateways import Case, drop, hang, ok, problem, proxy, raw, stream, then
from shardkeel import Client, NotApplied, OutcomeUnknown, ReadFailed

CUT_SHORT = then(raw(200, "application/json", b"12", **{"Content-Length": 3}), drop)
DOUBTS = [drop, CUT_SHORT, proxy(502), proxy(503), proxy(429), problem(504, "outcome_unknown", "unknown")]
REFUSALS = [problem(429, "busy"), problem(503, "unavailable")]
NO_FUNDS, NO_FUNDS_REPLAYED = problem(409, "no_funds"), problem(409, "no_funds", Idempotent_Replayed="true")
LOCAL, FULL = problem(400, "invalid_request", key="refused"), problem(429, "busy", key="refused")


def pay(client, **options):
    return client.entity("account", "ann").command("pay", {"cents": 5}, **options).value


def mail(client, **options):
    return client.service("mail").call("post", **options).value


class Commands(Case):
    def test_every_attempt_has_the_commands_own_key(self):
        client = self.client(*DOUBTS, *REFUSALS, ok(1))
        self.assertEqual([pay(client), pay(client)], [1, 1])
        *first, second = self.sent("Idempotency-Key")
        self.assertEqual((len(first), len(set(first)), second in first), (9, 1, False))

    def test_a_refusal_alone_is_not_applied_and_not_repeated(self):
        for answer in NO_FUNDS, problem(500, "handler_failed"), problem(429, "own"), problem(429, "busy", Idempotent_Replayed="true"):
            self.assertRaises(NotApplied, pay, self.client(answer, ok()))

    def test_a_refusal_does_not_end_a_doubt(self):
        for later in problem(401, "unauthenticated"), problem(500, "handler_failed"), problem(503, "unavailable", Retry_After=60):
            with self.assertRaises(OutcomeUnknown) as caught:
                pay(self.client(drop, later))
            self.assertEqual(caught.exception.code, "outcome_unknown")
            self.assertEqual(set(self.sent("Idempotency-Key")), {f'"{caught.exception.key}"'})

    def test_a_stored_rejection_ends_a_doubt(self):
        for script in [NO_FUNDS_REPLAYED], [NO_FUNDS, NO_FUNDS_REPLAYED]:
            self.assertRaisesRegex(NotApplied, "no_funds", pay, self.client(drop, *script, ok()))

    def test_the_doubt_goes_on_with_the_key(self):
        client = self.client(proxy(404), problem(403, "forbidden"))
        with self.assertRaises(OutcomeUnknown) as caught:
            pay(client)
        self.assertRaises(OutcomeUnknown, pay, client, key=caught.exception.key)

    def test_what_no_gateway_would_say_is_unknown(self):
        elsewhere = self.gateway(ok())
        foreign = raw(400, "application/problem+json", b'{"status":400,"code":"x"}')
        for answer in proxy(200), proxy(307, Location=elsewhere.url), foreign, raw(200, "application/json", b"NaN"):
            self.assertRaises(OutcomeUnknown, pay, self.client(answer, ok()))
        self.assertEqual(elsewhere.seen, [])

    def test_a_large_answer_is_refused(self):
        with mock.patch("shardkeel._client.connections.MAX_ANSWER_BYTES", 10):
            self.assertRaisesRegex(OutcomeUnknown, "more than 10 bytes", pay, self.client(ok("x" * 9)))

    def test_the_deadline_holds_while_an_answer_drips(self):
        def drip(request):
            request.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
            while True:
                request.wfile.write(b"x")
                time.sleep(0.01)

        self.assertRaisesRegex(OutcomeUnknown, "timed out", pay, self.client(drip), timeout=0.3)

    def test_retry_after_is_heeded_within_the_deadline(self):
        client = self.client(problem(429, "busy", Retry_After=7), ok(1), problem(429, "busy", Retry_After=31), ok(2))
        with mock.patch("shardkeel._client.transport.time", wraps=time) as clock:
            clock.sleep = mock.Mock()
            self.assertEqual(pay(client), 1)
            self.assertRaises(NotApplied, pay, client)
        clock.sleep.assert_called_once_with(7.001)

    def test_no_attempt_is_begun_just_before_the_deadline(self):
        with mock.patch("shardkeel._client.transport.pause", return_value=9.9):
            self.assertRaises(NotApplied, pay, self.client(problem(429, "busy"), hang), timeout=10)

    def test_a_cancel_that_came_too_late_has_no_doubt(self):
        message = self.client(drop, problem(409, "already_started")).entity("account", "ann").message("m")
        self.assertRaises(NotApplied, message.cancel)


class MadeKeys(Case):
    def keyed(self):
        return "".join("k" if key else "-" for key in self.sent("Idempotency-Key"))

    def test_a_refused_key_is_dropped_and_only_a_local_type_is_remembered(self):
        for refusal, want in (LOCAL, "k----"), (FULL, "k---k"):
            client = self.client(refusal, *REFUSALS, ok(1))
            self.assertEqual((pay(client), pay(client), self.keyed()), (1, 1, want))

    def test_a_local_type_is_forgotten(self):
        client = self.client(LOCAL, ok())
        with mock.patch("shardkeel._client.keys.LOCAL_SECONDS", 0):
            pay(client)
        pay(client)
        self.assertEqual(self.keyed(), "k-k")

    def test_without_its_key_a_call_that_may_have_run_is_not_repeated(self):
        for answer in DOUBTS:
            with self.assertRaises(OutcomeUnknown) as caught:
                pay(self.client(FULL, answer, ok()))
            self.assertEqual((caught.exception.key, self.keyed()), (None, "k-"))

    def test_a_key_that_is_in_doubt_is_kept(self):
        for doubt in drop, problem(429, "busy", key="needed"):
            self.assertEqual((pay(self.client(doubt, FULL, ok(1))), self.keyed()), (1, "kkk"))
            self.assertRaises(OutcomeUnknown, pay, self.client(doubt, LOCAL))
            self.assertEqual(self.keyed(), "kkk")

    def test_the_callers_key_is_kept(self):
        client = self.client(FULL, LOCAL)
        for _ in range(2):
            self.assertRaises(NotApplied, pay, client, key="mine")
        self.assertEqual(self.keyed(), "kkk")

    def test_a_needed_key_is_a_doubt_unless_the_caller_has_it(self):
        client = self.client(problem(500, "handler_failed", key="needed"))
        with self.assertRaises(OutcomeUnknown) as caught:
            pay(client)
        self.assertEqual(self.sent("Idempotency-Key"), [f'"{caught.exception.key}"'])
        self.assertRaises(NotApplied, pay, client, key="mine")


class WithoutKeys(Case):
    def test_a_call_that_may_have_run_is_not_repeated(self):
        for answer in DOUBTS:
            with self.assertRaises(OutcomeUnknown) as caught:
                mail(self.client(answer, ok()))
            self.assertEqual((caught.exception.key, self.sent("Idempotency-Key")), (None, [None]))

    def test_a_service_that_has_failed_may_have_done_something(self):
        self.assertRaises(OutcomeUnknown, mail, self.client(problem(500, "handler_failed"), ok()))

    def test_a_call_that_has_not_run_is_repeated(self):
        with Client([self.closed_port(), self.gateway(*REFUSALS, ok(1)).url]) as client:
            self.assertEqual(mail(client), 1)

    def test_a_connection_that_was_closed_while_idle_is_not_used(self):
        closed = threading.Event()
        client = self.client(then(ok(1), lambda request: request.connection.shutdown(2), drop, lambda _: closed.set()), ok(2))
        self.assertEqual(mail(client), 1)
        self.assertTrue(closed.wait(30))
        self.assertEqual(mail(client), 2)

    def test_only_a_repeatable_call_takes_a_connection_that_has_been_idle(self):
        client = self.client(ok())
        with mock.patch("shardkeel._client.transport.MAX_IDLE_SECONDS_UNREPEATABLE", 0):
            for call in pay, pay, mail:
                call(client)
        first, second, third = (request.port for request in self.seen)
        self.assertEqual([second == first, third == first], [True, False])

    def test_a_read_is_repeated_and_says_nothing_of_effects(self):
        ann = self.client(*DOUBTS, ok(1), problem(404, "not_found")).entity("account", "ann")
        self.assertEqual(ann.view().value, 1)
        self.assertRaises(ReadFailed, ann.view)
        self.assertRaises(ReadFailed, ann.message("m").result)


class Gateways(Case):
    def test_the_client_stays_with_the_gateway_that_answers(self):
        frozen, good = self.gateway(hang), self.gateway(ok(1))
        with Client([frozen.url, good.url], attempt_timeout=0.5) as client:
            self.assertEqual(pay(client), 1)
            tried = len(frozen.seen)
            self.assertEqual((mail(client), len(frozen.seen)), (1, tried))

    def test_with_no_connection_nothing_is_applied(self):
        self.assertRaisesRegex(NotApplied, "unreachable: cannot connect", pay, Client(self.closed_port()), timeout=0.05)

    def test_threads_get_their_own_answers(self):
        ann = self.client(lambda request: ok(json.loads(request.body))(request)).entity("account", "ann")
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(lambda n: ann.command("echo", n).value, range(100))), list(range(100)))

    def test_a_forked_process_has_connections_of_its_own(self):
        client = self.client(ok())
        pay(client)
        with mock.patch("os.getpid", return_value=os.getpid() + 1):
            pay(client)
        self.assertNotEqual(self.seen[0].port, self.seen[1].port)

    def test_a_fork_does_not_inherit_the_lock_of_another_thread(self):
        client = self.client(ok(1))
        with ThreadPoolExecutor() as pool, client._transport._current._lock, mock.patch("os.getpid", return_value=os.getpid() + 1):
            self.assertEqual(pool.submit(pay, client).result(10), 1)

    def test_tls(self):
        pem = os.path.join(self.enterContext(tempfile.TemporaryDirectory()), "both.pem")
        make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
        gateway = self.gateway(ok(1), stream(b"id: c\nevent: e\ndata: 2\n\n", end=hang), tls=tls)
        self.assertRaisesRegex(NotApplied, "^untrusted", pay, Client(gateway.url))
        with Client(gateway.url, tls=ssl.create_default_context(cafile=pem)) as client:
            self.assertEqual(pay(client), 1)
            with client.entity("room", "a").watch() as events:
                self.assertEqual(next(events).value, 2)
        self.assertEqual(gateway.seen[0].port, gateway.seen[1].port)

    def test_a_refused_token_is_asked_for_once_more(self):
        refused = problem(401, "unauthenticated")
        client = self.client(refused, ok(1), refused, token=iter("abcd").__next__)
        self.assertEqual(mail(client), 1)
        self.assertRaises(NotApplied, mail, client)
        self.assertEqual(self.sent("Authorization"), ["Bearer " + token for token in "abcd"])

    def test_a_token_function_that_fails_does_not_hide_a_doubt(self):
        client = self.client(drop, token=mock.Mock(side_effect=["a", KeyError(), KeyError()]))
        self.assertRaises(OutcomeUnknown, pay, client)
        self.assertRaises(KeyError, pay, client)
