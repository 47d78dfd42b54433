// One attempt at a call, or at a watch, on the socket. Whoever finds it closed opens the next.
import { Connection, write } from "./connection.js";
import { failure } from "./errors.js";
import { prepare } from "./time.js";

export class Socket {
  #settings;
  #WebSocket;
  /** @type {Connection | undefined} */
  #connection;
  /** @type {Promise<unknown> | undefined} resolves when a page that was left is shown again */
  #away;

  /**
   * @param {import("./client.js").Settings} settings
   * @param {import("../index.js").WebSocketConstructor} WebSocket
   */
  constructor(settings, WebSocket) {
    this.#settings = settings;
    this.#WebSocket = WebSocket;
    globalThis.addEventListener?.("pagehide", this.#leave);
  }

  // A browser keeps a page that was left for the Back button, with its socket open. It would stay present.
  #leave = () => {
    this.#away = new Promise((resolve) => addEventListener("pageshow", resolve, { once: true }));
    this.#connection?.close();
  };

  /**
   * @param {object} fields
   * @param {string | undefined} input as JSON
   * @param {AbortSignal} signal
   * @returns {Promise<import("./rest.js").Answer>}
   */
  async call(fields, input, signal) {
    const connection = await this.#connect(signal);
    const { result, version, replayed = false } = await connection.ask({ op: "call", ...fields }, input, signal);
    return { result, version, replayed };
  }

  /**
   * Follows a watch, and rejects with the reason for its end.
   * @param {import("./watch.js").Subscription} subscription
   * @param {AbortSignal} signal
   */
  async watch({ address, cursor, presence, opened, received }, signal) {
    const connection = await this.#connect(signal);
    const id = connection.newId();
    const text = () => write({ id, op: "watch", ...address.fields, after: cursor }, "presence", presence?.own);
    // Only a resumed watch with no presence gets no first message, and so must be taken to be open.
    let open = cursor !== undefined && !presence;
    const end = connection.follow(id, text(), signal, (message, size) => {
      if (!open) opened();
      open = true;
      received(message, size);
    });
    const forget = presence?.onOwnChange(() => connection.send(text()));
    if (open) opened();
    try {
      await end;
    } finally {
      forget?.();
      // Even after a problem, since a change of presence that crossed it has opened the watch again.
      connection.send(`{"id":${id},"op":"unwatch"}`);
    }
  }

  close() {
    globalThis.removeEventListener?.("pagehide", this.#leave);
    this.#connection?.close();
  }

  /** @param {AbortSignal} signal */
  async #connect(signal) {
    if (this.#away) await prepare(this.#away, signal);
    if (!this.#connection || this.#connection.ended) this.#connection = this.#open();
    const connection = this.#connection;
    await prepare(connection.ready(), signal);
    return connection;
  }

  #open() {
    const { gateways } = this.#settings;
    try {
      return new Connection(this.#settings, this.#WebSocket);
    } catch (cause) {
      // As for a page that came over HTTPS, and a gateway that has none.
      const error = failure("unreachable", `no socket can be made to ${gateways.current}: ${cause}`, "not_applied", cause);
      gateways.failed(gateways.current);
      throw error;
    }
  }
}
