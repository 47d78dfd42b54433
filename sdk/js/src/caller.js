// Makes whole calls: it gives each its key, its deadline, its transport and its place in the order.
import { checkKey, checkOptions, conditionOf } from "./checks.js";
import { restate, ShardkeelError } from "./errors.js";
import { LocalTypes } from "./local.js";
import { randomText } from "./random.js";
import { Rest } from "./rest.js";
import { retry } from "./retry.js";
import { Scopes } from "./scopes.js";
import { Socket } from "./socket.js";
import { backoff, prepare, sleep } from "./time.js";
import * as unsettled from "./unsettled.js";

/**
 * @typedef {object} Plan
 * @property {import("./rest.js").Request} request
 * @property {"read" | "keyed" | "repeatable" | "once"} effect
 * @property {string[]} [takes] the options that it has beyond those of every call
 * @property {{address: import("./address.js").Address, method: string, input?: string}} [onSocket]
 */

/** @typedef {import("../index.js").CommandOptions} Options */

export const everyCall = ["signal", "timeout", "trace"];

// An input of more characters could pass the smallest limit on a frame, and so close the socket under other calls.
const maxSocketInput = 20_000;
// Shorter than most proxies' time limits.
const pollSeconds = 25;

export class Caller {
  scopes = new Scopes();
  /** @type {Map<string, Promise<unknown>>} for each entity with calls on the socket, the end of them all */
  #queues = new Map();
  #localTypes = new LocalTypes();

  /**
   * @param {import("./client.js").Settings} settings
   * @param {import("../index.js").WebSocketConstructor} [WebSocket]
   */
  constructor(settings, WebSocket) {
    this.settings = settings;
    this.rest = new Rest(settings);
    this.socket = WebSocket && new Socket(settings, WebSocket);
  }

  /**
   * @param {Plan} plan
   * @param {Options} options
   */
  async call(plan, options) {
    const { request, effect, takes = [] } = plan;
    checkOptions(options, [...everyCall, ...takes, ...(effect === "keyed" ? ["key"] : [])]);
    const inDoubt = unsettled.has(request.target, options.key);
    try {
      return await this.#make(plan, options, inDoubt);
    } catch (error) {
      if (!(error instanceof ShardkeelError)) throw error;
      if (error.outcome === "unknown") unsettled.add(request.target, error.key);
      // The client's own refusal, which comes before any attempt, does not settle an earlier call either.
      throw inDoubt && !error.replayed ? restate(error, "unknown", options.key) : error;
    }
  }

  /**
   * @param {Plan} plan
   * @param {Options} options
   * @param {boolean} inDoubt whether an earlier call with the key may have taken effect
   */
  #make({ request, effect, onSocket }, options, inDoubt) {
    const type = onSocket?.address.fields.type;
    const made = effect === "keyed" && options.key === undefined && !this.#localTypes.has(type);
    const key = made ? randomText() : options.key === undefined ? undefined : checkKey(options.key);
    const safety = effect !== "keyed" ? effect : key ? "repeatable" : "once";
    const ifMatch = conditionOf(options);
    const trace = traceOf(options);
    const headers = { ...request.headers, ...trace, "If-Match": ifMatch && ifMatch !== "*" ? `"${ifMatch}"` : ifMatch };
    const { heartbeat, timeout, tokens } = this.settings;
    const scope = this.scopes.open(options.timeout ?? timeout, options.signal);

    // Only a call that can be repeated gains by giving up on a silent gateway. A slow method gets longer each time.
    /** @type {(failures: number, key?: string) => Promise<import("./rest.js").Answer>} */
    let send = (failures, key) => {
      const patience = key || effect === "read" || effect === "repeatable" ? heartbeat * 2 ** Math.min(failures, 10) : Infinity;
      return this.rest.call({ ...request, headers: { ...headers, "Idempotency-Key": key } }, scope.signal, patience);
    };
    /** @type {typeof send} */
    const attempt = (failures, key) =>
      send(failures, key).catch((error) => {
        this.#localTypes.note(type, error);
        throw error;
      });
    const run = () => retry({ effect: safety, key, made, inDoubt, attempt }, scope, tokens.renewable).finally(scope.release);
    const { socket } = this;
    if (!socket || !onSocket) return run();

    const { address, method, input } = onSocket;
    const kind = effect === "read" ? "read" : "write";
    const fields = (/** @type {string | undefined} */ key) => ({ ...address.fields, kind, method, key, if_match: ifMatch, ...trace });
    if (JSON.stringify(fields(key)).length + (input?.length ?? 0) <= maxSocketInput) send = (_, key) => socket.call(fields(key), input, scope.signal);
    return this.#inOrder(JSON.stringify(address.fields), scope.signal, run);
  }

  /**
   * Asks for a status until it is an end. It returns the result, or throws the problem, of that end.
   * @param {string} target
   * @param {import("../index.js").CallOptions} options
   */
  async awaitEnd(target, options) {
    checkOptions(options, everyCall);
    /** @type {import("./rest.js").Request} */
    const request = { verb: "GET", target, headers: { ...traceOf(options), Prefer: `wait=${pollSeconds}` } };
    const scope = this.scopes.open(options.timeout ?? Infinity, options.signal);
    const attempt = () => this.rest.call(request, scope.signal, pollSeconds * 1000 + this.settings.heartbeat);
    try {
      for (;;) {
        const { result: end } = await retry({ effect: "read", attempt }, scope, this.settings.tokens.renewable).catch((error) => {
          // That the wait has failed says nothing of the work.
          throw error instanceof ShardkeelError ? restate(error, "unknown") : error;
        });
        if (end.status === "done") return end.result;
        if (end.status === "cancelled") {
          throw new ShardkeelError({ status: 409, code: "cancelled", detail: "it was cancelled", outcome: "not_applied" }, { final: true });
        }
        if (end.status === "failed" || end.status === "rejected") throw new ShardkeelError(end.problem, { final: true });
        await sleep(backoff(1), scope.signal); // a gateway that drains answers at once
      }
    } finally {
      scope.release();
    }
  }

  close() {
    this.scopes.close();
    this.socket?.close();
  }

  /**
   * Begins a call once the earlier ones to its entity have ended. If it were sent behind
   * one that is then refused, it would overtake that one's next attempt.
   * @template T
   * @param {string} entity
   * @param {AbortSignal} signal
   * @param {() => Promise<T>} run reports an abort, without sending anything
   */
  #inOrder(entity, signal, run) {
    const earlier = this.#queues.get(entity);
    const call = earlier ? prepare(earlier, signal).then(run, run) : run();
    const all = Promise.allSettled([earlier, call]).then(() => {
      if (this.#queues.get(entity) === all) this.#queues.delete(entity);
    });
    this.#queues.set(entity, all);
    return call;
  }
}

/** @param {import("../index.js").CallOptions} options */
function traceOf({ trace = {} }) {
  checkOptions(trace, ["traceparent", "tracestate", "baggage"]);
  if (!Object.values(trace).every((value) => value === undefined || (typeof value === "string" && /^[ -~]*$/.test(value)))) {
    throw new TypeError("the fields of trace are strings of printable ASCII");
  }
  return { ...trace };
}
