// A watch outlasts its connections: each new one resumes from the last event that the buffer has taken.
import { checkOptions } from "./checks.js";
import { isTransient, refusesToken, restate, ShardkeelError } from "./errors.js";
import { Presence } from "./presence.js";
import { backoff, onAbort, sleep } from "./time.js";

/** @typedef {{event: string, cursor?: string, data: any}} Event */

/**
 * @typedef {object} Subscription what a transport needs for one connection of a watch
 * @property {import("./address.js").Address} address
 * @property {string | undefined} cursor
 * @property {Presence | undefined} presence
 * @property {() => void} opened
 * @property {(event: Event, size: number) => void} received
 */

const maxEvents = 1024;
const maxCharacters = 8 << 20;
// A connection that has lasted this long was no failure.
const steadyMs = 1000;
const presenceEvent = "_presence";

export class Watch {
  #caller;
  #address;
  #onConnection;
  /** @type {Presence | undefined} */
  #presence;
  /** @type {string | undefined} that of the last event taken into the buffer */
  #cursor;
  /** @type {{event: Event, size: number}[]} */
  #buffer = [];
  #characters = 0;
  /** The buffer has an entry that stands for all changes of presence. */
  #presenceWaits = false;
  /** The buffer was full, so events are dropped until the reader has emptied it. */
  #behind = false;
  #life = new AbortController();
  #connection = new AbortController();
  /** @type {{error?: unknown} | undefined} */
  #end;
  /** @type {(() => void)[]} */
  #waiting = [];

  /**
   * @param {import("./caller.js").Caller} caller
   * @param {import("./address.js").Address} address
   * @param {import("../index.js").WatchOptions & {presence?: unknown}} options
   */
  constructor(caller, address, options) {
    checkOptions(options, ["after", "presence", "signal", "onConnection"]);
    if (options.after !== undefined && typeof options.after !== "string") throw new TypeError("after is the cursor of an event");
    if (options.presence !== undefined) {
      if (!caller.socket) throw new TypeError("presence needs the socket; give the client the option WebSocket");
      this.#presence = new Presence(options.presence);
    }
    this.#caller = caller;
    this.#address = address;
    this.#cursor = options.after;
    this.#onConnection = options.onConnection;
    const scope = caller.scopes.open(Infinity, options.signal);
    onAbort(scope.signal, () => this.close());
    this.#follow().catch((error) => this.#finish({ error })).finally(scope.release);
  }

  get present() {
    return [...(this.#presence?.members.values() ?? [])];
  }

  get self() {
    return this.#presence?.self;
  }

  /** @param {unknown} data */
  setPresence(data) {
    if (!this.#presence) throw new TypeError("this watch was opened without presence");
    this.#presence.set(data);
  }

  close() {
    this.#buffer = [];
    this.#finish({});
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  /** @returns {Promise<IteratorResult<Event, undefined>>} */
  async next() {
    while (this.#buffer.length === 0 && !this.#end) await this.#change();
    const entry = this.#buffer.shift();
    if (!entry) {
      const error = this.#end?.error;
      this.#end = {};
      if (error) throw error;
      return { done: true, value: undefined };
    }
    this.#characters -= entry.size;
    if (this.#behind && this.#buffer.length === 0) {
      this.#behind = false;
      this.#connection.abort();
      this.#wake();
    }
    if (entry.event.event !== presenceEvent) return { done: false, value: entry.event };
    this.#presenceWaits = false;
    return { done: false, value: { event: presenceEvent, data: this.#presence?.report() } };
  }

  /** @returns {Promise<IteratorResult<Event, undefined>>} */
  async return() {
    this.close();
    return { done: true, value: undefined };
  }

  async #follow() {
    const { rest, socket, settings } = this.#caller;
    // A wrong URL must not go unnoticed, so only a watch that has once been open tries for ever.
    let deadline = performance.now() + settings.timeout;
    let failures = 0;
    let mayRenew = settings.tokens.renewable;
    while (!this.#end) {
      if (this.#behind && !this.#presence) {
        await this.#change();
        continue;
      }
      this.#connection = new AbortController();
      const { signal } = this.#connection;
      let openedAt = Infinity;
      /** @type {Subscription} */
      const subscription = {
        address: this.#address,
        cursor: this.#cursor,
        presence: this.#presence,
        opened: () => {
          openedAt = performance.now();
          deadline = Infinity;
          this.#tell(undefined);
        },
        received: (event, size) => {
          if (!signal.aborted) this.#take(event, size);
        },
      };
      const error = await (socket ?? rest).watch(subscription, signal).catch((error) => error);
      if (signal.aborted) continue;
      if (!(error instanceof ShardkeelError)) throw error;
      if (performance.now() - openedAt > steadyMs || this.#cursor !== subscription.cursor) {
        failures = 0;
        mayRenew = settings.tokens.renewable;
      }
      const reason = restate(error, "not_applied");
      const pause = backoff(failures++, error.retryAfter);
      const goesOn = refusesToken(error) ? mayRenew : isTransient(error) && performance.now() + pause < deadline;
      if (!goesOn) throw reason;
      // Only two refusals in a row are final, since a new token can expire during an outage.
      mayRenew = settings.tokens.renewable && !refusesToken(error);
      this.#tell(reason);
      await sleep(pause, this.#life.signal);
    }
  }

  /**
   * @param {Event} message
   * @param {number} size
   */
  #take({ event, cursor, data }, size) {
    if (event === presenceEvent) {
      this.#presence?.apply(data);
      if (!this.#presenceWaits) this.#buffer.push({ event: { event, data: undefined }, size: 0 });
      this.#presenceWaits = true;
    } else if (this.#behind || this.#buffer.length >= maxEvents || this.#characters >= maxCharacters) {
      this.#behind = true;
      // A watch with presence stays, or a slow reader would leave the list.
      if (!this.#presence) this.#connection.abort();
    } else {
      this.#buffer.push({ event: { event, cursor, data }, size: Math.ceil(size) });
      this.#characters += Math.ceil(size);
      this.#cursor = cursor;
    }
    this.#wake();
  }

  /** @param {ShardkeelError | undefined} error */
  #tell(error) {
    // Apart from the watch's own work, so that what the callback throws is reported as any listener's is.
    queueMicrotask(() => this.#end || this.#onConnection?.(!error, error));
  }

  /** @param {{error?: unknown}} end */
  #finish(end) {
    this.#end = end;
    this.#life.abort();
    this.#connection.abort();
    this.#wake();
  }

  #change() {
    return new Promise((resolve) => this.#waiting.push(() => resolve(undefined)));
  }

  #wake() {
    for (const resume of this.#waiting.splice(0)) resume();
  }
}
