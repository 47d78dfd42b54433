import assert from "node:assert/strict";
import test from "node:test";
import { fails, overRest, overSocket, page, problem, refusal, stream, take, until } from "./fakes.js";

const frame = (n, data = n) => `id: c${n}\nevent: said\ndata: ${data}\n\n`;
const said = (n) => ({ event: "said", cursor: `c${n}`, data: n });
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);
const cursors = (requests) => requests.map((r) => new URL(r.url).searchParams.get("_last_event_id"));

test("a stream resumes after its last whole event, and a refusal ends it", async () => {
  const bytes = [...Buffer.from(`: keep-alive\n\n${frame(1, '"é\u2028"')}`)].map((byte) => Uint8Array.of(byte));
  const answers = [stream([...bytes, frame(2).slice(0, -1)], { end: true }), page(502), stream([frame(2, 2n ** 60n)], { end: true }), refusal(403, "forbidden")];
  const { ann, requests } = overRest(answers);
  const states = [];
  const watch = ann.watch({ onConnection: (connected) => states.push(connected) });
  await until(() => requests.length === 4);
  assert.deepEqual((await take(watch, 2)).map((e) => e.data), ["é\u2028", 2n ** 60n]);
  await fails(watch.next(), { code: "forbidden" });
  assert.equal((await watch.next()).done, true);
  assert.deepEqual(cursors(requests), [null, "c1", "c1", "c2"]);
  assert.deepEqual(states, [true, false, false, true, false]);
});

test("a silent stream is replaced, and leaving the loop closes it", async () => {
  const { ann, requests } = overRest([stream([frame(1)]), stream([frame(2)])], { heartbeat: 100 });
  for await (const { data } of ann.watch()) if (data === 2) break;
  assert.deepEqual([cursors(requests), requests.map((r) => r.signal.aborted)], [[null, "c1"], [true, true]]);
});

test("a watch renews its token again after an outage", async () => {
  const expired = () => refusal(401, "unauthenticated");
  const { ann } = overRest([stream([frame(1)], { end: true }), expired(), page(502), expired(), stream([frame(2)], { end: true }), expired(), expired()], { token: () => "t" });
  const watch = ann.watch();
  assert.deepEqual(await take(watch, 2), [1, 2].map(said));
  await fails(watch.next(), { status: 401 });
});

test("an event that no gateway would send ends the watch", async () => {
  const endless = Array(65).fill("x".repeat(1 << 20));
  for (const pieces of [[frame(2, "{")], ["event: said\ndata: 2\n\n"], endless]) {
    const { ann } = overRest([stream([frame(1), ...pieces], { end: true }), refusal(403, "forbidden")]);
    const watch = ann.watch();
    assert.deepEqual(await take(watch, 1), [said(1)]);
    await fails(watch.next(), { code: "not_a_gateway" });
  }
});

test("on the socket a watch that is only ever refused has not connected", async (t) => {
  const { ann, next } = overSocket(t, { timeout: 500 });
  const states = [];
  const watch = ann.watch({ onConnection: (connected) => states.push(connected) });
  (await next("watch")).reply({ problem: problem(503, "unavailable"), retry_after: 1 });
  await next("unwatch");
  assert.deepEqual(states, []);
  await fails(watch.next(), { code: "unavailable" });
});

test("a signal, and closing the client, end a watch quietly", async () => {
  const { client, ann } = overRest([stream([]), stream([])]);
  const stop = new AbortController();
  const [first, second] = [ann.watch({ signal: stop.signal }).next(), ann.watch().next()];
  stop.abort();
  assert.equal((await first).done, true);
  client.close();
  assert.equal((await second).done, true);
  assert.equal((await overRest([]).ann.watch({ signal: stop.signal }).next()).done, true);
});

test("a full buffer closes the stream until the reader has caught up", async () => {
  const big = JSON.stringify("x".repeat(3 << 20));
  for (const [total, kept, data] of [[1500, 1024, undefined], [5, 3, big]]) {
    const frames = (from) => stream([range(from, total).map((n) => frame(n, data)).join("")]);
    const { ann, requests } = overRest([frames(1), frames(kept + 1)]);
    const watch = ann.watch();
    await until(() => requests[0]?.signal.aborted);
    assert.deepEqual((await take(watch, total)).map((e) => e.cursor), range(1, total).map((n) => `c${n}`));
    assert.deepEqual(cursors(requests), [null, `c${kept}`]);
    watch.close();
  }
});

test("on the socket a watch resumes after a close, a problem and a broken frame", async (t) => {
  const { ann, next } = overSocket(t);
  const watch = ann.watch();
  const first = await next("watch");
  first.reply(said(1));
  first.socket.close(4429);
  first.reply(said(9));
  const second = await next("watch");
  const { id } = second.message;
  second.socket.push([{ id, ...said(2) }, { id, problem: problem(503, "unavailable") }, { id, ...said(9) }]);
  await next("unwatch");
  const third = await next("watch");
  third.socket.push("{");
  const fourth = await next("watch");
  fourth.reply(said(3));
  assert.deepEqual(await take(watch, 3), [1, 2, 3].map(said));
  assert.deepEqual([first, second, third, fourth].map((w) => w.message.after), [undefined, "c1", "c2", "c2"]);
  assert.notEqual(third.message.id, id);
  watch.close();
  assert.equal((await next("unwatch")).message.id, fourth.message.id);
});

test("presence is a list, whose changes wait as one event", async (t) => {
  const { ann, next } = overSocket(t);
  const [me, bob, cy] = ["me", "bob", "cy"].map((key) => ({ key, caller: "", data: key }));
  const watch = ann.watch({ presence: 1 });
  const first = await next("watch");
  first.reply({ event: "_presence", data: { present: [me, bob], self: "me" } });
  assert.deepEqual((await watch.next()).value, { event: "_presence", data: { present: [me, bob], set: [me, bob], gone: [] } });
  first.reply({ event: "_presence", data: { set: [cy] } });
  first.reply({ event: "_presence", data: { gone: ["bob"] } });
  first.reply(said(1));
  assert.deepEqual([watch.present, watch.self], [[me, cy], "me"]);
  assert.deepEqual(await take(watch, 2), [{ event: "_presence", data: { present: [me, cy], set: [cy], gone: [bob] } }, said(1)]);

  for (const n of [2, 3, 4]) watch.setPresence(n);
  assert.throws(() => watch.setPresence("😀".slice(0, 1)), /half of a surrogate pair/);
  assert.throws(() => watch.setPresence("é".repeat(600)), /1024 bytes/);
  assert.deepEqual([(await next("watch")).message, (await next("watch")).message], [2, 4].map((presence) => ({ ...first.message, presence })));
  first.socket.close(1012);
  const second = await next("watch");
  assert.deepEqual([second.message.presence, second.message.after], [4, "c1"]);
  second.reply({ event: "_presence", data: { present: [bob], self: "bob" } });
  assert.deepEqual([watch.present, watch.self], [[bob], "bob"]);
});

test("a slow reader stays present, and misses no event", async (t) => {
  const { ann, next, sent } = overSocket(t);
  const watch = ann.watch({ presence: 1 });
  const first = await next("watch");
  for (const n of range(1, 1100)) first.reply(said(n));
  const events = await take(watch, 1000);
  first.reply(said(1101));
  assert.equal(sent.length, 0);
  events.push(...(await take(watch, 24)));
  await next("unwatch");
  const second = await next("watch");
  assert.equal(second.message.after, "c1024");
  second.reply(said(1025));
  assert.deepEqual([...events, ...(await take(watch, 1))], range(1, 1025).map(said));
});
