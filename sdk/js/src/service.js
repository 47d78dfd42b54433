import { parameters, target } from "./address.js";
import { checkName } from "./checks.js";
import { restate, ShardkeelError } from "./errors.js";
import { bodyOf } from "./json.js";

/** @typedef {import("../index.js").ServiceOptions} Options */

export class Service {
  #caller;
  #path;

  /**
   * @param {import("./caller.js").Caller} caller
   * @param {string} name
   */
  constructor(caller, name) {
    this.#caller = caller;
    this.#path = `/v1/services/${checkName("a service", name)}`;
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  async call(method, input, options = {}) {
    return this.#post(method, input, options, options.strategy, ["role", "strategy", "routingKey"]);
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  async broadcast(method, input, options = {}) {
    return this.#post(method, input, options, "broadcast", ["role"]);
  }

  /**
   * @param {string} method
   * @param {unknown} input
   * @param {Options} options
   * @param {string | undefined} strategy
   * @param {string[]} takes
   */
  async #post(method, input, options, strategy, takes) {
    const query = parameters({ role: options.role, strategy, routing_key: options.routingKey });
    const where = target({ path: this.#path, query }, `/${checkName("a method", method)}`);
    try {
      return (await this.#caller.call({ effect: "once", takes, request: { verb: "POST", target: where, body: bodyOf(input) } }, options)).result;
    } catch (error) {
      // What a service's handler did before it failed stays done, whatever the problem's outcome says.
      throw error instanceof ShardkeelError && error.status === 500 ? restate(error, "unknown") : error;
    }
  }
}
