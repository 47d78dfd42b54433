import { target } from "./address.js";
import { checkName } from "./checks.js";
import { bodyOf } from "./json.js";
import { Watch } from "./watch.js";

/** @typedef {import("./caller.js").Options} Options */

/** One run of a workflow. */
export class Run {
  #caller;
  #address;

  /**
   * @param {import("./caller.js").Caller} caller
   * @param {import("./address.js").Address} address
   */
  constructor(caller, address) {
    this.#caller = caller;
    this.#address = address;
  }

  /**
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  start(input, options = {}) {
    return this.#post("", input, options);
  }

  /**
   * @param {string} name
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  async signal(name, input, options = {}) {
    return this.#post(`/signals/${checkName("a signal", name)}`, input, options);
  }

  /**
   * @param {string} name
   * @param {{signal?: unknown, start?: unknown}} inputs
   * @param {Options} [options]
   */
  async signalOrStart(name, inputs, options = {}) {
    return this.#post(`/signals/${checkName("a signal", name)}/start`, inputs, options);
  }

  /** @param {Options} [options] */
  cancel(options = {}) {
    return this.#post("/cancel", undefined, options);
  }

  /** @param {Options} [options] */
  async status(options = {}) {
    return (await this.#caller.call({ effect: "read", request: { verb: "GET", target: target(this.#address) } }, options)).result;
  }

  /** @param {Options} [options] */
  wait(options = {}) {
    return this.#caller.awaitEnd(target(this.#address), options);
  }

  /** @param {import("../index.js").WatchOptions} [options] */
  watch(options = {}) {
    return new Watch(this.#caller, this.#address, options);
  }

  /**
   * @param {string} below
   * @param {unknown} input
   * @param {Options} options
   */
  async #post(below, input, options) {
    const where = target(this.#address, below);
    return (await this.#caller.call({ effect: "keyed", request: { verb: "POST", target: where, body: bodyOf(input) } }, options)).result;
  }
}
