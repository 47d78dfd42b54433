// One attempt at a request, or at an event stream, over HTTP.
import { parameters, target } from "./address.js";
import { failure, isTransient, refusesToken, ShardkeelError } from "./errors.js";
import { parse } from "./json.js";
import { readEvents } from "./sse.js";
import { after, onAbort, prepare } from "./time.js";

/**
 * @typedef {object} Request
 * @property {"GET" | "POST" | "DELETE"} verb
 * @property {string} target
 * @property {string} [body]
 * @property {Record<string, string | undefined>} [headers]
 */

/** @typedef {import("../index.js").Answer<any>} Answer */

// Node tells of these failures, which come before any byte is sent. A browser tells of none.
const beforeSending = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export class Rest {
  #settings;

  /** @param {import("./client.js").Settings} settings */
  constructor(settings) {
    this.#settings = settings;
  }

  /**
   * @param {Request} request
   * @param {AbortSignal} signal
   * @param {number} patience how long the gateway has to answer
   * @returns {Promise<Answer>}
   */
  call(request, signal, patience) {
    return this.#exchange(request, signal, patience, async (response) => {
      const isJSON = response.headers.get("Content-Type")?.startsWith("application/json");
      if (request.verb === "DELETE" ? response.status !== 204 : !isJSON) throw foreign(response);
      const text = await response.text();
      return {
        result: request.verb === "DELETE" ? undefined : parse(text),
        // A proxy that compresses makes a tag weak, or adds to it.
        version: response.headers.get("ETag")?.replace(/^(?:W\/)?"(.*?)(?:-gzip|-br|-zstd)?"$/, "$1"),
        replayed: isReplay(response),
      };
    });
  }

  /**
   * Follows an event stream, and rejects with the reason for its end.
   * @param {import("./watch.js").Subscription} subscription
   * @param {AbortSignal} signal
   * @returns {Promise<never>}
   */
  watch({ address, cursor, opened, received }, signal) {
    /** @type {Request} */
    const request = {
      verb: "GET",
      target: target(address, "/_events", parameters({ _last_event_id: cursor })),
      // With only the first, the gateway would take this for an EventSource, and hide its refusals.
      headers: { Accept: "text/event-stream, application/problem+json" },
    };
    const { heartbeat } = this.#settings;
    return this.#exchange(request, signal, heartbeat, async (response, allow) => {
      if (!response.body || !response.headers.get("Content-Type")?.startsWith("text/event-stream")) throw foreign(response);
      opened();
      // A quiet stream has a comment every 15 s.
      const alive = () => allow(2.5 * heartbeat);
      alive();
      await readEvents(response.body, alive, received);
      throw new Error("the stream has ended");
    });
  }

  /**
   * @template T
   * @param {Request} request
   * @param {AbortSignal} signal
   * @param {number} patience
   * @param {(response: Response, allow: (ms: number) => void) => Promise<T>} read takes a success, and can set a new time limit
   */
  async #exchange({ verb, target, body, headers }, signal, patience, read) {
    const { gateways, tokens, fetch } = this.#settings;
    const token = await prepare(tokens.get(), signal);
    const all = { ...headers, Authorization: token && `Bearer ${token}`, "Content-Type": body && "application/json" };
    const given = /** @type {[string, string][]} */ (Object.entries(all).filter(([, value]) => value !== undefined));

    const url = gateways.current;
    const attempt = new AbortController();
    const forget = onAbort(signal, () => attempt.abort());
    let cancel = () => {};
    const allow = (/** @type {number} */ ms) => {
      cancel();
      cancel = after(ms, () => attempt.abort(new Error(`it was silent for ${ms} ms`)));
    };
    allow(patience);
    try {
      // To follow a redirect could turn a command into a GET, or give its input to another host.
      const response = await fetch(url + target, { method: verb, body, headers: given, redirect: "manual", cache: "no-store", signal: attempt.signal });
      if (!response.ok) throw await refusal(response);
      return await read(response, allow);
    } catch (cause) {
      const error = cause instanceof ShardkeelError ? cause : lost(url, cause);
      if (refusesToken(error)) tokens.forget(token);
      if (isTransient(error) && error.code !== "busy" && (!signal.aborted || signal.reason.code === "timeout")) gateways.failed(url);
      attempt.abort(); // frees the connection of a body that was not read
      throw error;
    } finally {
      cancel();
      forget();
    }
  }
}

/** @param {Response} response */
async function refusal(response) {
  if (!response.headers.get("Content-Type")?.startsWith("application/problem+json")) return foreign(response);
  const problem = parse(await response.text());
  // A proxy can write problem documents too, but only a gateway's has these.
  if (typeof problem?.code !== "string" || typeof problem.outcome !== "string") return foreign(response);
  return new ShardkeelError({ ...problem, status: response.status }, { retryAfter: retryAfter(response), replayed: isReplay(response) });
}

/** @param {Response} response an answer that no gateway would give */
function foreign(response) {
  const { status, type } = response;
  const redirects = type === "opaqueredirect" || (status >= 300 && status < 400);
  const detail = redirects ? "the answer is a redirect; give the client the gateway's final URL" : `the answer, with the status ${status}, is not a gateway's`;
  // A proxy can make up any status after it has passed the request on.
  return new ShardkeelError({ status, code: "not_a_gateway", detail, outcome: "unknown" }, { retryAfter: retryAfter(response) });
}

/**
 * @param {string} url
 * @param {any} cause
 */
function lost(url, cause) {
  const outcome = beforeSending.includes(cause?.cause?.code) ? "not_applied" : "unknown";
  return failure("unreachable", `no whole answer came from ${url}: ${cause?.cause?.message || cause?.message}`, outcome, cause);
}

/** @param {Response} response */
function isReplay(response) {
  return response.headers.get("Idempotent-Replayed") === "true";
}

/** @param {Response} response */
function retryAfter(response) {
  const text = response.headers.get("Retry-After") ?? "";
  const seconds = /^\d+$/.test(text) ? Number(text) : (Date.parse(text) - Date.now()) / 1000;
  return seconds >= 0 ? seconds : undefined;
}
