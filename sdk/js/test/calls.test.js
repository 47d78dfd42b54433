import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import test from "node:test";
import { Client } from "shardkeel";
import { broken, fails, json, overRest, page, problem, refusal, silence, until } from "./fakes.js";

const replay = { "Idempotent-Replayed": "true" };
const keys = (requests) => new Set(requests.map((r) => r.headers["idempotency-key"]));

test("a command is repeated with one key and one body, on the next gateway", async () => {
  const { ann, requests } = overRest([broken("ECONNRESET"), page(503), refusal(504, "outcome_unknown", "unknown"), json("1"), json("2")]);
  const input = { cents: 1 };
  const call = ann.command("credit", input);
  input.cents = 2;
  assert.equal(await call, 1);
  assert.deepEqual(requests.map((r) => r.url[7] + r.body), ["a", "b", "a", "b"].map((host) => host + '{"cents":1}'));
  assert.match([...keys(requests)].join(), /^[0-9a-f]{32}$/);
  await ann.command("credit");
  assert.equal(keys(requests).size, 2);
});

test("a call with no key is repeated only if it is known not to have run", async () => {
  const call = ({ client }) => client.service("mail").call("send");
  for (const lost of [broken("ECONNRESET"), ...[503, 429, 408, 403, 499].map((status) => page(status)), refusal(504, "outcome_unknown", "unknown"), json("{")]) {
    const fake = overRest([lost, json("1")]);
    await fails(call(fake), { outcome: "unknown", key: undefined });
    assert.deepEqual([...keys(fake.requests), fake.requests.length], [undefined, 1]);
  }
  assert.equal(await call(overRest([broken("ECONNREFUSED"), refusal(503, "unavailable"), refusal(429, "busy"), json("1")])), 1);
});

test("what a service's handler did before it failed may stay done", async () => {
  await fails(overRest([refusal(500, "handler_failed")]).client.service("mail").call("send"), { code: "handler_failed", outcome: "unknown" });
  await fails(overRest([refusal(409, "no")]).client.service("mail").call("send"), { code: "no", outcome: "not_applied" });
});

test("a repeat with the key of an unknown outcome begins with that doubt", async () => {
  const refused = () => [refusal(403, "forbidden"), refusal(403, "forbidden")];
  for (const options of [{}, { key: "order 7" }]) {
    const { key } = await fails(overRest([page(502), ...refused()]).ann.command("debit", {}, options), { outcome: "unknown" });
    await fails(overRest(refused()).ann.command("debit", {}, { key }), { code: "forbidden", outcome: "unknown", key });
    await fails(overRest([]).ann.command("debit", {}, { key, signal: AbortSignal.abort() }), { code: "aborted", outcome: "unknown", key });
    const { client, ann } = overRest([refusal(409, "no_funds", "not_applied", replay), ...refused()]);
    await fails(ann.command("debit", {}, { key }), { code: "no_funds", outcome: "not_applied" });
    await fails(client.entity("wallet", "bob").command("debit", {}, { key }), { code: "forbidden", outcome: "not_applied" });
    client.close();
    await fails(ann.command("debit", {}, { key }), { code: "closed", outcome: "unknown", key });
  }
});

test("a step keeps the input that it was given", async () => {
  const { client, ann, requests } = overRest([json('{"results":[]}')]);
  const money = { cents: 2n ** 60n };
  const step = ann.step("debit", money);
  money.cents = 2;
  await client.transact([step]);
  assert.match(requests[0].body, /"input":{"cents":1152921504606846976}/);
});

test("a proxy's own problem document proves nothing", async () => {
  const { client } = overRest([json('{"status":503,"code":"upstream"}', { "Content-Type": "application/problem+json" }, 503)]);
  await fails(client.service("mail").call("send"), { code: "not_a_gateway", outcome: "unknown" });
});

test("a refusal after an unknown outcome leaves it unknown", async () => {
  for (const [status, code] of [[403, "forbidden"], [412, "precondition_failed"], [500, "handler_failed"]]) {
    const { ann, requests } = overRest([page(502), refusal(503, "unavailable"), refusal(status, code), refusal(status, code)]);
    const error = await fails(ann.command("debit"), { code, status, outcome: "unknown" });
    assert.deepEqual([...keys(requests)], [error.key]);
  }
  const { ann } = overRest([page(502), refusal(429, "busy", "not_applied", { "Retry-After": "60" })]);
  await fails(ann.command("debit"), { code: "busy", outcome: "unknown", retryAfter: 60 });
});

test("the replay of a rejection settles an unknown outcome", async () => {
  const { ann } = overRest([page(502), refusal(409, "no_funds"), refusal(409, "no_funds", "not_applied", replay)]);
  await fails(ann.command("debit"), { code: "no_funds", outcome: "not_applied" });
});

test("a final answer is not asked for again", async () => {
  for (const answer of [refusal(409, "no_funds"), refusal(429, "too_many_bids"), refusal(500, "handler_failed"), refusal(401, "unauthenticated")]) {
    const { ann, requests } = overRest([answer], { token: "fixed" });
    await fails(ann.command("debit"), { status: answer.status, outcome: "not_applied" });
    assert.equal(requests.length, 1);
  }
});

test("Retry-After is obeyed", async () => {
  const { ann, requests } = overRest([refusal(429, "busy", "not_applied", { "Retry-After": "1" }), json("1")]);
  await ann.view();
  assert.ok(requests[1].at - requests[0].at >= 1000);
});

test("a deadline, a signal and close end a call, and say whether it had left", async () => {
  await fails(overRest([]).ann.command("debit", {}, { timeout: 200 }), { code: "timeout", outcome: "unknown" });
  await fails(overRest([]).ann.view({ timeout: 20 }), { code: "timeout", outcome: "not_applied" });
  const stuck = overRest([], { token: () => new Promise(() => {}), heartbeat: 100 });
  await fails(stuck.ann.command("debit", {}, { timeout: 20 }), { code: "timeout", outcome: "not_applied" });

  const { client, ann, requests } = overRest([]);
  await fails(ann.command("debit", {}, { signal: AbortSignal.abort() }), { code: "aborted", outcome: "not_applied" });
  const stop = new AbortController();
  const [aborted, closed] = [ann.command("debit", {}, { signal: stop.signal }), ann.command("debit")];
  await until(() => requests.length === 2);
  stop.abort("enough");
  await fails(aborted, { code: "aborted", outcome: "unknown", cause: "enough" });
  client.close();
  await fails(closed, { code: "closed", outcome: "unknown" });
  await fails(ann.view(), { code: "closed", outcome: "not_applied" });
});

test("a silent gateway is left for the next", async () => {
  const { ann, requests } = overRest([silence, json("1")], { heartbeat: 20 });
  assert.equal(await ann.command("credit"), 1);
  assert.match(requests[1].url, /^http:\/\/b/);
});

test("a redirect is not followed", async (t) => {
  const paths = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    response.writeHead(301, { Location: "/elsewhere", Connection: "close" }).end();
  });
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  await fails(new Client(`http://127.0.0.1:${server.address().port}/api/`).entity("wallet", "ann").delete(), { code: "not_a_gateway", status: 301 });
  assert.deepEqual(paths, ["/api/v1/entities/wallet/ann"]);
});

test("a web page is not taken for a success", async () => {
  await fails(overRest([page(200)]).ann.delete(), { code: "not_a_gateway", outcome: "unknown" });
  await fails(overRest([page(200)]).ann.command("debit"), { code: "not_a_gateway", outcome: "unknown" });
});

test("a refused token is replaced once for all calls", async () => {
  let asked = 0;
  const answer = ({ headers }) => (new Headers(headers).get("Authorization") === "Bearer t2" ? json("1") : refusal(401, "unauthenticated"));
  const { ann } = overRest(Array(4).fill(answer), { token: async () => `t${++asked}` });
  assert.deepEqual(await Promise.all([ann.view(), ann.command("credit")]), [1, 1]);
  assert.equal(asked, 2);
  const refused = overRest(Array(9).fill(answer), { token: () => "bad" });
  await fails(refused.ann.view(), { status: 401 });
  assert.equal(refused.requests.length, 2);
  const outage = [refusal(401, "unauthenticated"), page(502), refusal(401, "unauthenticated"), json('{"status":"done","result":7}')];
  assert.equal(await overRest(outage, { token: () => "t" }).client.workflow("w", "1").wait(), 7);
});

test("ids, inputs and conditions reach the gateway unchanged", async () => {
  const { client, requests } = overRest(Array(9).fill(() => json("1", { ETag: 'W/"v1-gzip"' })));
  for (const id of ["a.b@c", "..", "-", "x/../b c+&"]) await client.entity("t", id).query("q", { tag: ["é&", 2n ** 60n], none: null });
  const input = "tag=%C3%A9%26&tag=1152921504606846976";
  assert.deepEqual(
    requests.map((r) => r.url.replace("http://a.test/v1/entities/t/", "")),
    [`a.b@c/q?${input}`, `-/q?_id=..&${input}`, `-/q?_id=-&${input}`, `-/q?_id=x%2F..%2Fb%20c%2B%26&${input}`],
  );
  const answer = await client.singleton("s").versioned.command("c", {}, { ifMatch: "v0", key: "k", trace: { baggage: "a=b" } });
  assert.deepEqual(answer, { result: 1, version: "v1", replayed: false });
  assert.deepEqual(requests[4].headers, { baggage: "a=b", "content-type": "application/json", "idempotency-key": "k", "if-match": '"v0"' });
});

test("a mistake is refused before anything is sent", async () => {
  const { client, ann, requests } = overRest([]);
  const mistakes = [
    [() => new Client("localhost:8080"), /starts with http/],
    [() => new Client([]), /at least one/],
    [() => new Client("http://a.test", { token: "a\nb" }), /a token is/],
    [() => client.entity("../x", "a"), /cannot name a type/],
    [() => client.entity("t", "\ud800"), /whole characters/],
    [() => client.entity("t", undefined), /an id is/],
    [() => ann.command("a/b"), /cannot name a method/],
    [() => ann.query("delete"), /no command or query/],
    [() => ann.query("q", { _id: "bob" }), /reserved/],
    [() => ann.query("q", { a: {} }), /"a" of a query/],
    [() => ann.query("q", { a: 2 ** 60 }), /bigint/],
    [() => ann.command("c", {}, { idempotencyKey: "k" }), /no option "idempotencyKey"/],
    [() => ann.command("c", {}, { key: "" }), /a key is/],
    [() => ann.command("c", {}, { ifMatch: undefined }), /absent entity/],
    [() => ann.command("c", {}, { timeout: NaN }), /milliseconds/],
    [() => ann.step("c", {}, { ifMatch: undefined }), /absent entity/],
    [() => ann.message(".."), /message's id/],
    [() => ann.watch({ presence: {} }), /needs the socket/],
    [() => client.service("s").call("m", {}, { key: "k" }), /no option "key"/],
    [() => ann.query("q", { a: "\ud800" }), /"a" has half/],
    [() => ann.query("q", new URLSearchParams("a=1")), /is an object/],
    ...[new Date(), new Map([["customer", "ann"]]), Promise.resolve({ customer: "ann" })].map((filter) => [() => client.index("t", "i").page(filter), /is an object/]),
    [() => client.index("t", "i").page({ customer: undefined }), /"customer"/],
  ];
  for (const [mistake, message] of mistakes) await assert.rejects(async () => mistake(), message);
  assert.equal(requests.length, 0);
});

test("open calls are limited", async () => {
  const { client, ann } = overRest([], { token: () => new Promise(() => {}), heartbeat: 500 });
  const open = Promise.allSettled(Array.from({ length: 10_000 }, () => ann.view()));
  await fails(ann.view(), { code: "busy", outcome: "not_applied" });
  client.close();
  await open;
});

test("a wait tells the end of a run from its own failure", async () => {
  const wait = (answers, options) => overRest(answers).client.workflow("w", "1").wait(options);
  assert.equal(await wait([json('{"status":"waiting"}'), page(502), json('{"status":"done","result":7}')]), 7);
  await fails(wait([json(JSON.stringify({ status: "failed", problem: problem(409, "refused") }))]), { code: "refused", final: true });
  await fails(wait([json('{"status":"cancelled"}')]), { code: "cancelled", final: true });
  await fails(wait([], { timeout: 20 }), { code: "timeout", outcome: "unknown", final: false });
});

test("find follows the cursors", async () => {
  const { client, requests } = overRest([json('{"items":[1],"cursor":"c"}'), json('{"items":[2,3]}')]);
  const items = [];
  for await (const item of client.index("t", "i").find({ a: 1 }, { from: new Date(0) })) items.push(item);
  assert.deepEqual(items, [1, 2, 3]);
  assert.equal(requests[1].url, "http://a.test/v1/indexes/t/i?a=1&_from=1970-01-01T00%3A00%3A00.000Z&_cursor=c");
});
