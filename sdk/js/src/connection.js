// One WebSocket, from its opening to its end. It never reconnects.
import { failure, refusesToken, restate, ShardkeelError } from "./errors.js";
import { parse, stringify } from "./json.js";
import { after, backoff, onAbort } from "./time.js";

/**
 * @typedef {object} Listener gets the messages with one id
 * @property {(message: any, size: number) => void} received
 * @property {(error: ShardkeelError) => void} ended
 */

const open = 1;

export class Connection {
  ended = false;
  #settings;
  #url;
  #socket;
  /** @type {Map<number, Listener>} */
  #listeners = new Map();
  // Ids are never used twice, so a late message finds no listener. 0 stands for the opening, and for pings.
  #lastId = 0;
  #opened;
  #pulse;
  /** How many beats of the pulse have passed since the gateway was last heard. */
  #silence = 0;
  /** @type {{token: string, answer: Promise<void>} | undefined} the last auth sent, unless it is known not to hold */
  #auth;
  /** @type {string | undefined} the token that the gateway has last accepted */
  #accepted;
  #cancelRenewal = () => {};
  /** How many renewals in a row have gained no time. */
  #vainRenewals = 0;
  #expiry = 0;

  /**
   * @param {import("./client.js").Settings} settings
   * @param {import("../index.js").WebSocketConstructor} WebSocket
   */
  constructor(settings, WebSocket) {
    this.#settings = settings;
    this.#url = settings.gateways.current;
    const socket = new WebSocket(`${this.#url.replace("http", "ws")}/v1/socket`, "shardkeel.v1");
    this.#socket = socket;
    this.#opened = new Promise((resolve, reject) => {
      socket.onopen = resolve;
      // A browser does not say why an upgrade has failed.
      const detail = `no socket opens to ${this.#url}: the gateway is away or full, or this page's origin is not in SHARDKEEL_CORS_ORIGINS`;
      this.#listeners.set(0, { received() {}, ended: (cause) => reject(failure("unreachable", detail, "not_applied", cause)) });
    });
    socket.onmessage = (/** @type {{data: string}} */ { data }) => this.#receive(data);
    socket.onerror = () => this.#fail("has failed");
    socket.onclose = (/** @type {{code: number}} */ { code }) => this.#fail(`was closed with the code ${code}`);
    this.#pulse = setInterval(() => this.#beat(), settings.heartbeat / 3);
  }

  /** Waits until the socket is open, and the gateway has accepted the current token. */
  async ready() {
    await this.#opened;
    await this.#authenticate(await this.#settings.tokens.get());
  }

  /**
   * Sends a message and waits for its answer.
   * @param {object} fields
   * @param {string} [input] as JSON
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  async ask(fields, input, signal) {
    const id = this.newId();
    return this.follow(id, write({ id, ...fields }, "input", input), signal, (_message, _size, done) => done());
  }

  newId() {
    return ++this.#lastId;
  }

  /**
   * Sends a text, and passes on the messages with its id. It resolves with the one for which done is called.
   * @param {number} id
   * @param {string} text
   * @param {AbortSignal | undefined} signal
   * @param {(message: any, size: number, done: () => void) => void} received
   */
  async follow(id, text, signal, received) {
    if (signal?.aborted || !this.send(text)) throw failure("unreachable", `the socket to ${this.#url} is closed`, "not_applied");
    let forget = () => {};
    try {
      return await new Promise((resolve, reject) => {
        // The listener goes at once, since the same frame may have more for it.
        const ended = (/** @type {ShardkeelError} */ error) => {
          this.#listeners.delete(id);
          reject(error);
        };
        this.#listeners.set(id, { received: (message, size) => received(message, size, () => resolve(message)), ended });
        forget = onAbort(signal, () => ended(failure("unreachable", `no answer came from ${this.#url} in time`, "unknown")));
      });
    } finally {
      forget();
      this.#listeners.delete(id);
    }
  }

  /**
   * Reports whether the text may have left.
   * @param {string} text
   */
  send(text) {
    if (this.ended || this.#socket.readyState !== open) return false;
    this.#socket.send(text);
    return true;
  }

  /** @param {string} [why] */
  close(why = "was closed") {
    if (this.ended) return;
    this.ended = true;
    clearInterval(this.#pulse);
    this.#cancelRenewal();
    const error = failure("unreachable", `the socket to ${this.#url} ${why}`, "unknown");
    for (const listener of this.#listeners.values()) listener.ended(error);
    this.#socket.close(1000);
  }

  /** @param {string} why */
  #fail(why) {
    if (!this.ended) this.#settings.gateways.failed(this.#url);
    this.close(why);
  }

  // A browser cannot see the gateway's own pings, and may take minutes to notice a dead peer.
  #beat() {
    this.#silence++;
    if (this.#silence === 3) this.send('{"id":0,"op":"ping"}');
    if (this.#silence === 4) this.#fail("is silent");
  }

  /** @param {string} text */
  #receive(text) {
    this.#silence = 0;
    let messages;
    try {
      messages = [parse(text)].flat();
    } catch {
      // To skip the frame could leave a gap in a watch.
      return this.#fail("has sent a frame that is not JSON");
    }
    for (const message of messages) {
      const listener = this.#listeners.get(message?.id);
      if (!listener) continue;
      if (!message.problem) {
        listener.received(message, text.length / messages.length);
        continue;
      }
      if (refusesToken(message.problem) && this.#auth?.token === this.#accepted) {
        this.#settings.tokens.forget(this.#accepted);
        this.#auth = undefined;
      }
      listener.ended(new ShardkeelError(message.problem, { retryAfter: message.retry_after, replayed: message.replayed }));
    }
  }

  /** @param {string | undefined} token */
  async #authenticate(token) {
    if (token === undefined) return;
    if (this.#auth?.token !== token) this.#auth = { token, answer: this.#sendAuth(token) };
    await this.#auth.answer;
  }

  /** @param {string} token */
  async #sendAuth(token) {
    try {
      const answer = await this.ask({ op: "auth", token });
      this.#accepted = token;
      this.#planRenewal(Date.parse(answer.expires_at));
    } catch (cause) {
      const error = /** @type {ShardkeelError} */ (cause);
      if (this.#auth?.token === token) this.#auth = undefined;
      if (refusesToken(error)) this.#settings.tokens.forget(token);
      // Whatever became of the auth, the calls that wait for it have not been sent.
      throw restate(error, "not_applied");
    }
  }

  /**
   * Renews with a third of the token's time left, and at most a minute. If this clock is
   * so far behind that the token expires first, calls and watches renew it at their 401.
   * @param {number} expiry NaN if the token has none
   */
  #planRenewal(expiry) {
    this.#cancelRenewal();
    if (this.ended || !this.#settings.tokens.renewable || Number.isNaN(expiry)) return;
    const left = expiry - Date.now();
    this.#vainRenewals = expiry > this.#expiry && left > 0 ? 0 : this.#vainRenewals + 1;
    this.#expiry = expiry;
    const pause = backoff(this.#vainRenewals) * Math.min(1 + this.#vainRenewals, 10);
    this.#cancelRenewal = after(Math.max(left - Math.min(left / 3, 60_000), pause), async () => {
      const before = this.#accepted;
      // A failure is not reported here, but by the calls and watches that meet it once the token has expired.
      await this.#settings.tokens.renew().then((token) => this.#authenticate(token)).catch(() => {});
      if (this.#accepted === before) this.#planRenewal(expiry);
    });
  }
}

/**
 * Writes a message, with one more field whose value is JSON already.
 * @param {object} fields
 * @param {string} name
 * @param {string | undefined} json
 */
export function write(fields, name, json) {
  const text = stringify(fields);
  return json === undefined ? text : `${text.slice(0, -1)},"${name}":${json}}`;
}
