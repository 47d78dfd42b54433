import { Client, ShardkeelError } from "shardkeel";
import type { Api } from "./api.js";
import * as shapes from "./shapes.js";

type Int = number | bigint;
/** Compiles only for a value of this type, which any is not. */
declare function is<T>(): <V extends T>(value: V, ...rest: 0 extends 1 & V ? [never] : []) => void;

const sk = new Client<Api>("http://localhost:8080", { WebSocket, fetch, token: async () => "t" });
const [ann, room, run] = [sk.entity("wallet", "ann"), sk.entity("room", "lobby"), sk.workflow("checkout", "c1")];
const cart = { wallet: "ann", sku: "tea", count: 1, cents: 2n };

// Right code.
is<Int>()((await ann.command("credit", { cents: 1 }, { key: "k" })).cents);
is<Int>()((await ann.query("statement")).lines[0].n);
is<Int>()((await ann.query("statement", { limit: 1 })).lines[0].n);
is<Int>()((await ann.versioned.view()).result.cents);
is<Int>()((await (await ann.send("debit", { cents: 1 }, { delay: 5 })).wait()).cents);
is<Int>()((await sk.singleton("sequence").command("next")).value);
is<string>()((await sk.service("echo").call("say", "hi")).node);
await ann.delete();
await sk.entity("order", "o1").command("close");
await sk.entity("document", "d").command("put", [{ any: "thing" }]);
for await (const item of sk.index("order", "open").find({ customer: "ann" })) is<Int>()(item.value.cents);
const [paid, said, seen] = await sk.transact([ann.step("debit", { cents: 1 }, { ifMatch: "v" }), room.step("say", { text: "x" }), room.step("view")]);
is<[Int, string, Int]>()([paid.result.cents, said.result.text, seen.result.messages] as [Int, string, Int]);
is<Int>()((await sk.transact(["a", "b"].map((id) => sk.entity("wallet", id).step("view"))))[0].result.cents);
await run.start(cart);
await run.signalOrStart("approve", { signal: { ok: true }, start: cart });
is<string>()((await run.wait()).sku);
const status = await run.signal("approve", { ok: true });
if (status.status === "done") is<string>()(status.result.sku);
for await (const e of run.watch()) if (e.event === "status") is<string>()(e.data.status);
const watch = room.watch({ presence: { name: "Ann" } });
watch.setPresence({ name: "Anna" });
for await (const { event, data } of watch) {
  if (event === "said") is<string>()(data.text);
  if (event === "view") is<Int | undefined>()(data?.messages);
  if (event === "_presence") is<string>()(data.present[0].caller);
}
await ann.view().catch((error) => error instanceof ShardkeelError && error.outcome === "unknown");

// With no types given, everything goes.
const untyped = new Client("http://localhost:8080").entity("a", "b");
(await untyped.command("c")).d;
(await untyped.view()).d;
await untyped.delete();
await untyped.send("c", 1);
untyped.step("c", { d: 1 });
for await (const e of untyped.watch()) if (e.event === "c") e.data.d;

// Wrong code.
// @ts-expect-error: a type
sk.entity("walet", "ann");
// @ts-expect-error: a singleton as a type
sk.entity("sequence", "ann");
// @ts-expect-error: a method
ann.command("credt", { cents: 1 });
// @ts-expect-error: a command as a query
ann.query("credit", { cents: 1 });
// @ts-expect-error: no input
ann.command("credit");
// @ts-expect-error: a missing field
ann.command("credit", {});
// @ts-expect-error: a field too many
ann.command("credit", { cents: 1, note: "" });
// @ts-expect-error: a field's type
ann.command("credit", { cents: "1" });
// @ts-expect-error: a field where there is no input
sk.entity("order", "o1").command("close", { now: true });
// @ts-expect-error: a query's field
ann.query("statement", { limt: 1 });
// @ts-expect-error: a result's field
(await ann.view()).euros;
// @ts-expect-error: it may be a bigint
is<number>()((await ann.view()).cents);
// @ts-expect-error: an option
ann.command("credit", { cents: 1 }, { idempotencyKey: "k" });
// @ts-expect-error: it cannot be deleted
room.delete();
// @ts-expect-error: it has no view
sk.entity("ratelimit", "r").view();
// @ts-expect-error: an event
for await (const e of room.watch()) e.event === "sad";
// @ts-expect-error: an event's field
for await (const e of room.watch()) e.event === "said" && e.data.txt;
// @ts-expect-error: it has not joined
room.watch().setPresence({});
// @ts-expect-error: a step's field
ann.step("debit", { cent: 1 });
// @ts-expect-error: another step's result
paid.result.text;
// @ts-expect-error: a call as a step
sk.transact([ann.view()]);
// @ts-expect-error: an index
sk.index("order", "closed");
// @ts-expect-error: a part of its key
sk.index("order", "open").count({ buyer: "ann" });
// @ts-expect-error: a service's method
sk.service("echo").call("shout", "hi");
// @ts-expect-error: a workflow
sk.workflow("check", "c1");
// @ts-expect-error: its input
run.start({ wallet: "ann" });
// @ts-expect-error: a signal
run.signal("aprove", { ok: true });
// @ts-expect-error: a signal's field
run.signal("approve", { ok: "yes" });

const odd = new Client<shapes.Api>("http://localhost:8080");
const markup = '"; */ export const leak = 1; /* \\\n\u2028// @ts-nocheck ${x} `';
const tree = await odd.entity("family-tree", "t").command("graft", { small: 1, note: null, tags: { a: "b" }, children: [{ small: 2 }], [markup]: true });
is<number>()(tree.small);
is<boolean | undefined>()(tree[markup]);
is<string | null | undefined>()(tree.children?.[0]?.note);
await odd.entity("cache", "c").command("put", { small: 1 });
// @ts-expect-error: a local type takes no key
odd.entity("cache", "c").command("put", { small: 1 }, { key: "k" });
// @ts-expect-error: nor can it be in a transaction
odd.entity("cache", "c").step("put", { small: 1 });
// @ts-expect-error: it has neither a view nor events
odd.entity("family-tree", "t").watch();
// @ts-expect-error: it may be null
tree.note.length;
// @ts-expect-error: the markup has stayed text
shapes.leak;
