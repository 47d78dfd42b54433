import { checkDuration } from "./checks.js";
import { failure } from "./errors.js";
import { after, onAbort } from "./time.js";

const maxOpen = 10_000;

/**
 * @typedef {object} Scope the life of one call or watch
 * @property {AbortSignal} signal its reason is a ShardkeelError
 * @property {number} deadline on the clock of performance.now
 * @property {() => void} release
 */

/** Keeps a client's open calls and watches, to limit them and to end them. */
export class Scopes {
  /** @type {Set<AbortController>} */
  #open = new Set();
  #closed = false;

  /**
   * @param {number} timeout
   * @param {AbortSignal} [signal]
   * @returns {Scope}
   */
  open(timeout, signal) {
    checkDuration("timeout", timeout);
    if (this.#closed) throw closed();
    if (this.#open.size >= maxOpen) throw failure("busy", `this client has ${maxOpen} calls and watches open`, "not_applied");
    const life = new AbortController();
    const forget = onAbort(signal, () => life.abort(failure("aborted", "the signal has aborted", "not_applied", signal?.reason)));
    const cancel = after(timeout, () => life.abort(failure("timeout", `${timeout} ms have passed`, "not_applied")));
    this.#open.add(life);
    const release = () => {
      forget();
      cancel();
      this.#open.delete(life);
    };
    return { signal: life.signal, deadline: performance.now() + timeout, release };
  }

  close() {
    this.#closed = true;
    for (const life of this.#open) life.abort(closed());
  }
}

function closed() {
  return failure("closed", "the client is closed", "not_applied");
}
