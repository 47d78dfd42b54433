// Calls a cluster with the built-in types, the market and a local type. OPEN is a gateway without
// credentials, and GUARDED one that wants the short-lived tokens from TOKENS.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { describe, it } from "node:test";
import { Client } from "shardkeel";

const WebSocket = createRequire(import.meta.url)("ws");
const { OPEN, GUARDED, TOKENS } = process.env;
const big = 9007199254740993n;

/** Runs a test with a client of its own. */
function check(name, options, body, url = OPEN) {
  it(name, { timeout: 60_000 }, async () => {
    const sk = new Client(url, options);
    await body(sk).finally(() => sk.close());
  });
}

/** Reads a watch up to an event for which found is true, and returns that. */
async function reach(watch, found) {
  for (;;) {
    const { value } = await watch.next();
    if (found(value)) return value;
  }
}

describe("a cluster", { concurrency: true }, () => {
  for (const [over, options] of Object.entries({ rest: {}, socket: { WebSocket } })) {
    check(`entities over ${over}`, options, async (sk) => {
      for (const id of [over, `x/../${over} é+%2F?`]) {
        const wallet = sk.entity("wallet", id);
        await assert.rejects(wallet.view(), { status: 404, code: "not_found" });
        const first = await wallet.versioned.command("credit", { cents: big }, { key: "k" });
        assert.deepEqual([first.result, first.replayed], [{ cents: big }, false]);
        const rest = new Client(OPEN).entity("wallet", id);
        assert.deepEqual(await rest.versioned.command("credit", { cents: big }, { key: "k" }), { ...first, replayed: true });
        assert.deepEqual(await wallet.command("debit", { cents: big - 5n }, { ifMatch: first.version }), { cents: 5 });
        await assert.rejects(wallet.command("debit", { cents: 1 }, { ifMatch: first.version }), { status: 412, outcome: "not_applied" });
        for (const replayed of [false, true]) {
          await assert.rejects(wallet.command("debit", { cents: 6 }, { key: "no" }), { code: "insufficient_funds", outcome: "not_applied", replayed });
        }
        await assert.rejects(wallet.query("debit", { cents: 1 }), { status: 405, code: "method_not_allowed", outcome: "not_applied" });
        await assert.rejects(wallet.command("statement"), { status: 405 });
        assert.deepEqual(await wallet.query("statement", { before: 2 }), { lines: [{ n: 1, cents: big }] });
        await wallet.delete({ ifMatch: "*" });
        await assert.rejects(rest.view(), { status: 404 });
      }
      assert.ok((await sk.singleton("sequence").command("next")).value > 0);
      const long = "é".repeat(100_000);
      assert.equal(await sk.entity("document", over).command("put", long), long);
      await assert.rejects(sk.entity("nothing", over).watch().next(), { code: "unknown_type" });
    });

    check(`a local type over ${over}`, options, async (sk) => {
      const scratch = sk.entity("scratch", over);
      for (const value of [1, 2]) assert.deepEqual(await scratch.command("add"), { value });
      await assert.rejects(scratch.command("add", {}, { key: "mine" }), { code: "invalid_request", outcome: "not_applied" });
      assert.deepEqual(await scratch.query("peek"), { value: 2 });
      await scratch.delete();
      await assert.rejects(scratch.view(), { code: "not_found" });
    });

    check(`a watch over ${over}`, options, async (sk) => {
      const room = sk.entity("room", `${over}/watched`);
      const watch = room.watch();
      const { value: view } = await watch.next();
      assert.deepEqual([view.event, view.data], ["view", null]);
      const texts = ["one", "two\n\ndata: x", "three"];
      for (const text of texts) await room.command("say", { text });
      for (const reader of [watch, room.watch({ after: view.cursor })]) {
        for (const text of texts) assert.equal((await reader.next()).value.data.text, text);
      }
    });

    check(`a run over ${over}`, options, async (sk) => {
      const cart = { wallet: `${over} buyer`, sku: over, count: 1, cents: big };
      await sk.entity("wallet", cart.wallet).command("credit", { cents: big });
      await sk.entity("stock", over).command("add", { count: 1 });
      const [refused, cancelled, approved] = ["refused", "cancelled", "approved"].map((id) => sk.workflow("checkout", `${over}/${id}`));
      await refused.signalOrStart("approve", { start: cart, signal: { ok: false } });
      await assert.rejects(refused.wait(), { status: 409, final: true });
      await cancelled.start(cart);
      await cancelled.cancel();
      await assert.rejects(cancelled.wait(), { code: "cancelled", final: true });
      await approved.start(cart);
      const watch = approved.watch();
      await reach(watch, ({ data }) => data.status === "waiting");
      await approved.signal("approve", { ok: true });
      await reach(watch, ({ event, data }) => event === "status" && data.status === "done");
      assert.deepEqual([await approved.wait(), (await approved.status()).result], [cart, cart]);
    });

    let tokens = 0;
    const token = async () => {
      const text = await (await fetch(TOKENS)).text();
      tokens++;
      return text;
    };
    const outlastTokens = async (sk) => {
      const room = sk.entity("room", `${over} guarded`);
      const watch = room.watch();
      await watch.next();
      for (let n = 1, first = tokens; tokens < first + 2; n++) {
        await room.command("say", { text: "hi" });
        assert.equal((await watch.next()).value.data.n, n);
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
      await assert.rejects(sk.entity("wallet", "ann").view(), { status: 403 });
    };
    check(`tokens that expire over ${over}`, { ...options, token }, outlastTokens, GUARDED);
    check(`a bad token over ${over}`, { ...options, token: "bad" }, (sk) => assert.rejects(sk.entity("room", "r").watch().next(), { status: 401 }), GUARDED);
  }

  check("calls on the socket keep their order", { WebSocket }, async (sk) => {
    const room = sk.entity("room", "ordered");
    const said = await Promise.all(Array.from({ length: 30 }, (_, i) => room.command("say", { text: `${i + 1}` })));
    assert.deepEqual(said.map(({ n }) => `${n}`), said.map(({ text }) => text));
  });

  check("presence", { WebSocket }, async (sk) => {
    const [ann, bob] = ["ann", "bob"].map((presence) => sk.entity("room", "met").watch({ presence }));
    const sees = (...names) => reach(ann, ({ data }) => `${data?.present?.map((member) => member.data).sort()}` === `${names}`);
    await sees("ann", "bob");
    assert.equal(ann.present.find(({ key }) => key === ann.self).data, "ann");
    bob.setPresence(big);
    await sees(big, "ann");
    bob.close();
    assert.equal((await sees("ann")).data.gone[0].data, big);
    await assert.rejects(sk.entity("wallet", "w").watch({ presence: 1 }).next(), { status: 400 });
  });

  check("transactions", {}, async (sk) => {
    const [ann, bob] = [sk.entity("wallet", "t/ann"), sk.entity("wallet", "t/bob")];
    const { version } = await ann.versioned.command("credit", { cents: big });
    const done = await sk.transact([ann.step("debit", { cents: big }, { ifMatch: version }), bob.step("credit", { cents: big }), bob.step("view")]);
    assert.deepEqual(done.map(({ result }) => result.cents), [0, big, big]);
    await assert.rejects(sk.transact([sk.singleton("sequence").step("next"), ann.step("debit", { cents: 1 })]), { code: "insufficient_funds", step: 1 });
  });

  check("commands that run later", {}, async (sk) => {
    const wallet = sk.entity("wallet", "later/ann");
    assert.deepEqual(await (await wallet.send("credit", { cents: 2 })).wait(), { cents: 2 });
    await assert.rejects((await wallet.send("debit", { cents: 3 })).wait(), { code: "insufficient_funds", final: true });
    const { id } = await wallet.send("debit", { cents: 1 }, { delay: 3_600_000 });
    await wallet.message(id).cancel();
    assert.deepEqual(await wallet.message(id).status(), { status: "cancelled" });
  });

  check("indexes and services", {}, async (sk) => {
    for (const cents of [1, 2, 3]) await sk.entity("order", `o${cents}`).command("place", { customer: "a&b", cents });
    const open = sk.index("order", "open");
    const first = await open.page({ customer: "a&b" }, { limit: 2, order: "desc" });
    const second = await open.page({ customer: "a&b" }, { order: "desc", cursor: first.cursor });
    assert.deepEqual([first, second].map(({ items }) => items.map(({ id }) => id)), [["o3", "o2"], ["o1"]]);
    assert.equal(await open.count({ customer: "a&b" }, { from: new Date(0) }), 3);
    assert.equal((await sk.service("echo").call("say", big, { strategy: "rendezvous", routingKey: "k" })).input, big);
    assert.ok((await sk.service("echo").broadcast("say", 1)).delivered > 0);
  });
});
