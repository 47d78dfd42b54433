"""Tests of event streams that break."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from unittest import mock

from gateways import Case, drop, hang, problem, proxy, stream
from shardkeel import Client, ReadFailed


def frame(n):
    return b"id: c%d\nevent: said\ndata: %d\n\n" % (n, n)


class Watches(Case):
    def watch(self, *script, **options):
        return self.enterContext(self.client(*script).entity("room", "a").watch(**options))

    def test_a_frame_that_is_cut_anywhere_comes_again_whole(self):
        cuts = [stream(frame(12)[:n]) for n in range(1, len(frame(12)))]
        bytewise = [bytes([byte]) for byte in b": keep-alive\n\n" + frame(12)]
        events = self.watch(stream(frame(1)), *cuts, drop, proxy(502), problem(429, "busy"), stream(*bytewise), stream(frame(13)))
        self.assertEqual([(event.name, event.value) for event in islice(events, 3)], [("said", 1), ("said", 12), ("said", 13)])
        self.assertEqual(self.sent("Last-Event-ID"), [None, *["c1"] * (len(cuts) + 4), "c12"])
        self.assertEqual(events.cursor, "c13")

    def test_a_silent_connection_is_left_for_another_gateway(self):
        silent, good = self.gateway(stream(frame(1), end=hang)), self.gateway(stream(frame(2), end=hang))
        with Client([silent.url, good.url]).entity("room", "a").watch(after="c0", silence=0.5) as events:
            self.assertEqual([event.value for event in islice(events, 2)], [1, 2])
        self.assertEqual([gateway.seen[0].headers["Last-Event-ID"] for gateway in (silent, good)], ["c0", "c1"])

    def test_a_stream_outlasts_the_clients_timeout(self):
        def late(request):
            time.sleep(0.6)
            request.wfile.write(b"%x\r\n%s\r\n" % (len(frame(1)), frame(1)))
            hang(request)

        with self.client(stream(end=late), problem(403, "forbidden"), timeout=0.5).entity("room", "a").watch() as events:
            self.assertEqual(next(events).value, 1)

    def test_a_lasting_refusal_ends_it(self):
        self.assertRaisesRegex(ReadFailed, "unknown_type", self.watch, problem(404, "unknown_type"))
        self.assertRaisesRegex(ReadFailed, "bad_answer", self.watch, proxy(200))
        events = self.watch(stream(frame(1)), problem(403, "forbidden"))
        self.assertRaisesRegex(ReadFailed, "forbidden", list, events)
        self.assertEqual(events.cursor, "c1")

    def test_it_outlasts_a_failure_of_the_token_function(self):
        token = mock.Mock(side_effect=["t1", OSError("the issuer is away"), "t2"])
        room = self.client(stream(frame(1)), stream(frame(2)), token=token).entity("room", "a")
        with room.watch() as events, self.assertLogs("shardkeel"):
            self.assertEqual([event.value for event in islice(events, 2)], [1, 2])
        self.assertEqual(self.sent("Authorization"), ["Bearer t1", "Bearer t2"])

    def test_a_malformed_event_is_not_passed_over(self):
        with mock.patch("shardkeel._client.watch.MAX_ANSWER_BYTES", 100):
            for bad in b"id: c\nevent: e\ndata: {\n\n", b"data: 1\n\n", b":" * 101:
                self.assertRaisesRegex(ReadFailed, "bad_answer", next, self.watch(stream(bad, frame(2))))

    def test_another_thread_can_close_it_while_it_waits(self):
        for script in [stream(frame(1), end=hang)], [stream(frame(1)), problem(503, "unavailable", Retry_After=600)]:
            events = self.watch(*script, silence=600)
            with ThreadPoolExecutor() as pool:
                read = pool.submit(list, events)
                while events.cursor is None or len(self.seen) < len(script):
                    time.sleep(0.002)
                events.close()
                self.assertEqual(len(read.result(30)), 1)
