import { failure } from "./errors.js";
import { after } from "./time.js";

/** Keeps the caller's token. A token function is asked once for all who need a new one. */
export class Tokens {
  #source;
  #patience;
  /** @type {string | undefined} */
  #token;
  /** @type {Promise<string> | undefined} */
  #asking;

  /**
   * @param {import("../index.js").ClientOptions["token"]} source
   * @param {number} patience how long the function may take
   */
  constructor(source, patience) {
    this.#patience = patience;
    if (typeof source === "function") this.#source = source;
    else if (source !== undefined) this.#token = checkToken(source);
  }

  get renewable() {
    return this.#source !== undefined;
  }

  /** @returns {Promise<string | undefined>} */
  async get() {
    return this.#token ?? this.renew();
  }

  /** Asks for a new token. The old one stays in use meanwhile, and if that fails. */
  async renew() {
    if (!this.#source) return this.#token;
    this.#asking ??= this.#ask(this.#source).finally(() => (this.#asking = undefined));
    return this.#asking;
  }

  /** @param {string | undefined} token one that a gateway has refused */
  forget(token) {
    if (this.#source && token === this.#token) this.#token = undefined;
  }

  /** @param {() => string | Promise<string>} source */
  async #ask(source) {
    let cancel = () => {};
    const late = new Promise((_, reject) => (cancel = after(this.#patience, () => reject(new Error("it did not answer in time")))));
    try {
      this.#token = checkToken(await Promise.race([source(), late]));
      return this.#token;
    } catch (cause) {
      throw failure("token_failed", `the token function failed: ${cause}`, "not_applied", cause);
    } finally {
      cancel();
    }
  }
}

/** @param {unknown} token */
function checkToken(token) {
  if (typeof token !== "string" || !/^[!-~]+$/.test(token)) throw new TypeError("a token is a string of printable ASCII with no space");
  return token;
}
