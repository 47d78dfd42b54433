import assert from "node:assert/strict";
import test from "node:test";
import { fails, json, overSocket, problem } from "./fakes.js";

test("a call's retries come before the next call to its entity", async (t) => {
  const { client, ann, next, sockets } = overSocket(t);
  const calls = Promise.all([ann.command("a", 2n ** 60n), ann.command("b"), client.entity("wallet", "bob").command("c")]);
  const first = await next("call");
  assert.match(first.text, /"type":"wallet","entity":"ann","kind":"write","method":"a","key":"\w{32}","input":1152921504606846976}$/);
  (await next("call")).reply({ result: "c" });
  first.reply({ problem: problem(429, "busy") });
  (await next("call")).socket.close(1012);
  const third = await next("call");
  assert.deepEqual({ ...third.message, id: 0 }, { ...first.message, id: 0 });
  third.socket.push(`[{"id":99,"result":0},{"id":${third.message.id},"result":9007199254740993}]`);
  (await next("call")).reply({ result: "b" });
  assert.deepEqual(await calls, [9007199254740993n, "b", "c"]);
  assert.deepEqual(sockets.map((s) => `${s.url} ${s.protocol}`), ["ws://a.test/v1/socket shardkeel.v1", "ws://b.test/v1/socket shardkeel.v1"]);
});

test("a call that gives up its place lets no later one overtake", async (t) => {
  const { ann, next, sent } = overSocket(t);
  const [a, b, c] = [ann.command("a"), ann.command("b", {}, { timeout: 20 }), ann.command("c")];
  const first = await next("call");
  await fails(b, { code: "timeout", outcome: "not_applied" });
  await new Promise(setImmediate);
  assert.equal(sent.length, 0);
  first.reply({ result: "a" });
  const last = await next("call");
  last.reply({ result: last.message.method });
  assert.deepEqual([await a, await c], ["a", "c"]);
});

test("a call with no key is unknown if the socket closes under it", async (t) => {
  const { ann, next } = overSocket(t);
  const call = ann.command("a");
  (await next("call")).reply({ problem: { ...problem(400, "invalid_request"), key: "refused" } });
  (await next("call")).socket.close(1006);
  await fails(call, { code: "unreachable", outcome: "unknown" });
});

test("a socket that never opens has sent nothing", async (t) => {
  class WebSocket {
    constructor() {
      setTimeout(() => this.onerror());
    }
    close() {}
  }
  const { ann } = overSocket(t, { WebSocket, timeout: 300 });
  assert.match((await fails(ann.command("a"), { outcome: "not_applied" })).message, /SHARDKEEL_CORS_ORIGINS/);
  await fails(ann.watch().next(), { code: "unreachable" });
});

test("a large input goes over REST, in its turn", async (t) => {
  const { ann, next, requests } = overSocket(t, {}, [json("2")]);
  const calls = Promise.all([ann.command("a"), ann.command("b", "x".repeat(30_000))]);
  const first = await next("call");
  assert.equal(requests.length, 0);
  first.reply({ result: 1 });
  assert.deepEqual(await calls, [1, 2]);
});

test("a socket that answers no ping is replaced", async (t) => {
  const { ann, next, sockets } = overSocket(t, { heartbeat: 150 });
  const call = ann.view();
  (await next("call")).socket.answersPings = false;
  (await next("call")).reply({ result: 1 });
  assert.equal(await call, 1);
  assert.deepEqual(sockets.map((s) => s.readyState), [3, 1]);
});

test("a token is renewed in place before it expires, even if the function fails once", async (t) => {
  let asked = 0;
  const token = () => (++asked === 2 ? Promise.reject(new Error("offline")) : `t${asked}`);
  const { ann, next, sockets, sent } = overSocket(t, { token });
  ann.watch();
  const first = await next("auth");
  assert.equal(sent.length, 0);
  first.reply({ result: {}, expires_at: new Date(Date.now() + 300).toISOString() });
  await next("watch");
  const second = await next("auth");
  assert.deepEqual([first.message.token, second.message.token, sockets.length, sent.length], ["t1", "t3", 1, 0]);
});

test("after a 401 the watches go on under one new token", async (t) => {
  let asked = 0;
  const { ann, next } = overSocket(t, { token: () => `t${++asked}` });
  ann.watch({ after: "c1" });
  ann.watch({ after: "c1" });
  (await next("auth")).reply({ result: {} });
  for (const watch of [await next("watch"), await next("watch")]) watch.reply({ problem: problem(401, "unauthenticated") });
  await next("unwatch");
  await next("unwatch");
  (await next("auth")).reply({ result: {} });
  assert.deepEqual([(await next("watch")).message.after, (await next("watch")).message.after, asked], ["c1", "c1", 2]);
});

test("a call behind an auth that fails is not applied", async (t) => {
  const { ann, next } = overSocket(t, { token: "fixed" });
  const call = ann.command("a");
  (await next("auth")).socket.close(1006);
  (await next("auth")).reply({ problem: problem(401, "unauthenticated") });
  await fails(call, { status: 401, outcome: "not_applied" });
});
