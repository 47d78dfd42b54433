"""Tests of how a caller's arguments are written, and of waits."""

from gateways import Case, ok
from shardkeel import Client, Unsuccessful


class Arguments(Case):
    def test_only_a_plain_id_is_in_the_path(self):
        client = self.client(ok())
        for id in "a.b@c:d", "x/../b", "-", "a.", "é +&", "a\n":
            client.entity("t", id).query("q")
        odd = [f"-/q?_id={id}" for id in ("x%2F..%2Fb", "-", "a.", "%C3%A9%20%2B%26", "a%0A")]
        self.assertEqual([request.path.removeprefix("/v1/entities/t/") for request in self.seen], ["a.b@c:d/q", *odd])

    def test_a_querys_input(self):
        self.client(ok()).singleton("s").query("q", {"tag": ["a&b", 2**64], "on": True, "absent": None})
        self.assertEqual(self.seen[0].path, "/v1/singletons/s/q?tag=a%26b&tag=18446744073709551616&on=true")

    def test_keys_and_versions(self):
        entity = self.client(ok(ETag='W/"v1-gzip"')).entity("t", "a")
        entity.command("m", key=' "k\\', if_match=entity.view().version)
        self.assertEqual([self.sent("Idempotency-Key")[1], self.sent("If-Match")[1]], [r'" \"k\\"', '"v1"'])

    def test_nothing_is_sent_for_a_bad_argument(self):
        client = self.client(ok())
        entity = client.entity("t", "a")
        for i, call in enumerate([
            lambda: client.entity("a/b", "c"),
            lambda: client.entity("t", None),
            lambda: entity.command("../b/m"),
            lambda: entity.command("m", float("nan")),
            lambda: entity.command("m", key=""),
            lambda: entity.command("m", key="a\r\nb: c"),
            lambda: entity.command("m", if_match=""),
            lambda: entity.command("m", if_match=None),  # the version of an absent entity
            lambda: entity.delete(if_match=None),
            lambda: entity.step("m", if_match=None),
            lambda: entity.command("m", if_match='a", "b'),
            lambda: entity.command("m", timeout=float("nan")),
            lambda: entity.query("q", {"_id": "b"}),
            lambda: entity.query("q", {"nested": {}}),
            lambda: entity.message(".."),
            lambda: entity.watch(after=""),
            lambda: client.index("t", "i").count({"customer": None}),
        ]):
            with self.subTest(i):
                self.assertRaises((TypeError, ValueError), call)
        self.assertEqual(self.seen, [])

    def test_bad_settings_are_refused_and_show_no_secret(self):
        good = self.closed_port()
        for url in [], "localhost:8080", good + "?a", good + "/a b", good.replace("//", "//ann:hush@"):
            self.assertRaisesRegex(ValueError, "^(?!.*hush)", Client, url)
        for token in "", "hush\n":
            self.assertRaisesRegex(ValueError, "^(?!.*hush)", Client, good, token=token)


class Waits(Case):
    def test_a_wait_asks_until_the_end(self):
        run = self.client(ok({"status": "waiting"}), ok({"status": "parked"}), ok({"status": "done", "result": 5})).workflow("w", "a")
        self.assertEqual(run.result().value, 5)
        self.assertEqual(self.sent("Prefer"), ["wait=20"] * 3)

    def test_other_ends(self):
        failed = {"status": "failed", "problem": {"status": 409, "code": "refused"}}
        run = self.client(ok(failed), ok({"status": "cancelled"}), ok({"status": "running"})).workflow("w", "a")
        self.assertRaisesRegex(Unsuccessful, "^refused", run.result)
        self.assertRaisesRegex(Unsuccessful, "^cancelled", run.result)
        self.assertRaisesRegex(TimeoutError, "still running", run.result, 0.02)
