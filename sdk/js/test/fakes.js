import assert from "node:assert/strict";
import { Client, ShardkeelError } from "shardkeel";

export const urls = ["http://a.test", "http://b.test"];

export const json = (text, headers = {}, status = 200) => new Response(text, { status, headers: { "Content-Type": "application/json", ...headers } });

export const problem = (status, code, outcome = "not_applied") => ({ status, code, outcome, detail: "so it is" });

export const refusal = (status, code, outcome, headers = {}) =>
  json(JSON.stringify(problem(status, code, outcome)), { "Content-Type": "application/problem+json", ...headers }, status);

export const page = (status, headers) => new Response("<h1>A proxy</h1>", { status, headers });

export const broken = (code) => () => Promise.reject(new TypeError("fetch failed", { cause: Object.assign(new Error(code), { code }) }));

export const silence = ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** An event stream that gives these pieces, and then ends or stays open. */
export const stream = (pieces, { end = false } = {}) => ({ signal }) => {
  const start = (controller) => {
    for (const piece of pieces) controller.enqueue(typeof piece === "string" ? Buffer.from(piece) : piece);
    if (end) controller.close();
    else signal.addEventListener("abort", () => controller.error(signal.reason));
  };
  return new Response(new ReadableStream({ start }), { headers: { "Content-Type": "text/event-stream" } });
};

/** A client whose requests get these answers in turn. Each is a Response, or a function that gives one. */
export function overRest(answers, options = {}) {
  const requests = [];
  const fetch = async (url, init) => {
    requests.push({ ...init, url, headers: Object.fromEntries(new Headers(init.headers)), at: performance.now() });
    const answer = answers.shift() ?? silence;
    return typeof answer === "function" ? answer(init) : answer;
  };
  const client = new Client(urls, { fetch, ...options });
  return { client, requests, ann: client.entity("wallet", "ann") };
}

export async function until(condition) {
  for (const deadline = Date.now() + 20_000; !condition(); ) {
    assert.ok(Date.now() < deadline, `it never came true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}

/** A client on fake sockets, for which the test plays the gateway. next gives each message that it has sent, but for pings. */
export function overSocket(t, options = {}, answers = []) {
  const sockets = [];
  const sent = [];
  class WebSocket {
    readyState = 0;
    answersPings = true;

    constructor(url, protocol) {
      Object.assign(this, { url, protocol });
      sockets.push(this);
      setTimeout(() => {
        this.readyState = 1;
        this.onopen();
      });
    }

    send(text) {
      const message = JSON.parse(text);
      const reply = (fields) => this.push({ id: message.id, ...fields });
      if (message.op !== "ping") sent.push({ message, text, reply, socket: this });
      else if (this.answersPings) reply({ result: {} });
    }

    push(frame) {
      this.onmessage({ data: typeof frame === "string" ? frame : JSON.stringify(frame) });
    }

    close(code) {
      this.readyState = 3;
      this.onclose({ code });
    }
  }
  const rest = overRest(answers, { WebSocket, ...options });
  t.after(() => rest.client.close());
  const next = async (op) => {
    await until(() => sent.length > 0);
    assert.equal(sent[0].message.op, op, sent[0].text);
    return sent.shift();
  };
  return { ...rest, sockets, sent, next };
}

/** Returns the error of a call that must fail with these fields. */
export async function fails(call, fields) {
  const error = await call.then((result) => assert.fail(`it gave ${JSON.stringify(result)}`), (error) => error);
  assert.ok(error instanceof ShardkeelError, error);
  assert.deepEqual(Object.fromEntries(Object.keys(fields).map((name) => [name, error[name]])), fields, error.message);
  return error;
}

export async function take(watch, count) {
  const events = [];
  while (events.length < count) events.push((await watch.next()).value);
  return events;
}
