// What a problem's field key does to a call, on both transports.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fails, json, overRest, overSocket, problem } from "./fakes.js";

const local = { ...problem(400, "invalid_request"), key: "refused" };
const full = { ...problem(429, "busy"), key: "refused" };
const needed = { ...problem(500, "handler_failed"), key: "needed" };
const busy = problem(429, "busy");
const lost = problem(504, "outcome_unknown", "unknown");
const done = null;

/** Each gives an entity whose calls get these answers in turn, and a function that lists the keys which were sent. */
const transports = {
  rest(_, answers) {
    const respond = (answer) => (answer ? json(JSON.stringify(answer), { "Content-Type": "application/problem+json" }, answer.status) : json("1"));
    const { ann, requests } = overRest(answers.map(respond));
    return { ann, keys: () => requests.map((request) => request.headers["idempotency-key"]) };
  },
  socket(t, answers) {
    const { ann, next } = overSocket(t);
    const keys = [];
    (async () => {
      for (const answer of answers) {
        const { message, reply } = await next("call");
        keys.push(message.key);
        reply(answer ? { problem: answer } : { result: 1 });
      }
    })();
    return { ann, keys: () => keys };
  },
};

const keyed = (keys) => keys().map((key) => (key ? "k" : "-")).join("");

for (const [over, play] of Object.entries(transports)) {
  test(`a refused key is dropped, and only a local type is remembered, over ${over}`, async (t) => {
    for (const [refusal, want] of [[local, "k---"], [full, "k--k"]]) {
      const { ann, keys } = play(t, [refusal, busy, done, done]);
      assert.deepEqual([await ann.command("a"), await ann.command("a"), keyed(keys)], [1, 1, want]);
    }
  });

  test(`without its key a call that may have run is not repeated, over ${over}`, async (t) => {
    const { ann, keys } = play(t, [full, lost]);
    await fails(ann.command("a"), { code: "outcome_unknown", outcome: "unknown", key: undefined });
    assert.equal(keyed(keys), "k-");
  });

  test(`a key that is in doubt is kept, over ${over}`, async (t) => {
    for (const doubt of [lost, { ...busy, key: "needed" }]) {
      const waiting = play(t, [doubt, full, done]);
      assert.deepEqual([await waiting.ann.command("a"), keyed(waiting.keys)], [1, "kkk"]);
      const { ann, keys } = play(t, [doubt, local, local]);
      await fails(ann.command("a"), { outcome: "unknown" });
      assert.equal(keyed(keys), "kkk");
    }
  });

  test(`the caller's key is kept, over ${over}`, async (t) => {
    const { ann, keys } = play(t, [full, local, needed]);
    for (const status of [400, 500]) await fails(ann.command("a", {}, { key: "mine" }), { status, outcome: "not_applied" });
    assert.deepEqual(keys(), ["mine", "mine", "mine"]);
  });

  test(`a needed key that the client has made is a doubt, over ${over}`, async (t) => {
    const { ann, keys } = play(t, [needed]);
    const { key } = await fails(ann.command("a"), { code: "handler_failed", outcome: "unknown" });
    assert.deepEqual([keyed(keys), keys()], ["k", [key]]);
  });
}
