import { inputParameters, target } from "./address.js";
import { checkName, checkOptions, conditionOf } from "./checks.js";
import { bodyOf, parse } from "./json.js";
import { Watch } from "./watch.js";

/** @typedef {import("./caller.js").Caller} Caller */
/** @typedef {import("./caller.js").Options} Options */

/** An entity or a singleton. */
export class Entity {
  #caller;
  #address;
  #give;

  /**
   * @param {Caller} caller
   * @param {import("./address.js").Address} address
   * @param {(answer: import("./rest.js").Answer) => any} [give] chooses what a call resolves with
   */
  constructor(caller, address, give = (answer) => answer.result) {
    this.#caller = caller;
    this.#address = address;
    this.#give = give;
  }

  get versioned() {
    return new Entity(this.#caller, this.#address, (answer) => answer);
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  async command(method, input, options = {}) {
    const body = bodyOf(input);
    return this.#give(await this.#call("keyed", { verb: "POST", target: target(this.#address, pathOf(method)), body }, method, body, options));
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {Options} [options]
   */
  async query(method, input, options = {}) {
    const where = target(this.#address, pathOf(method), inputParameters(input));
    return this.#give(await this.#call("read", { verb: "GET", target: where }, method, bodyOf(input), options));
  }

  /** @param {Options} [options] */
  async view(options = {}) {
    return this.#give(await this.#call("read", { verb: "GET", target: target(this.#address) }, "view", undefined, options));
  }

  /** @param {Options} [options] */
  async delete(options = {}) {
    await this.#call("keyed", { verb: "DELETE", target: target(this.#address) }, "delete", undefined, options);
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {import("../index.js").SendOptions} [options]
   */
  async send(method, input, options = {}) {
    const { delay = 0 } = options;
    if (!Number.isSafeInteger(delay) || delay < 0) throw new RangeError("delay is a whole number of milliseconds, from 0");
    const headers = { Prefer: "respond-async", "Shardkeel-Delay": delay ? `${delay}ms` : undefined };
    const where = target(this.#address, pathOf(method));
    const { result } = await this.#caller.call({ effect: "keyed", takes: ["delay"], request: { verb: "POST", target: where, body: bodyOf(input), headers } }, options);
    return this.message(result.message_id);
  }

  /** @param {string} id */
  message(id) {
    // A path with only dots here would be the entity's own, and a cancel would delete that.
    if (typeof id !== "string" || /^\.*$/.test(id)) throw new TypeError("a message's id is the string that send has given");
    return new Message(this.#caller, id, target(this.#address, `/_messages/${encodeURIComponent(id)}`));
  }

  /**
   * @param {string} method
   * @param {unknown} [input]
   * @param {{ifMatch?: string}} [options]
   */
  step(method, input, options = {}) {
    checkOptions(options, ["ifMatch"]);
    const { type, entity, singleton } = this.#address.fields;
    // A copy, so that a later change of the input does not change the step.
    const body = bodyOf(input);
    return { type, id: entity, singleton, method: checkName("a method", method), input: body && parse(body), if_match: conditionOf(options) };
  }

  /** @param {import("../index.js").WatchOptions} [options] */
  watch(options = {}) {
    return new Watch(this.#caller, this.#address, options);
  }

  /**
   * @param {"read" | "keyed"} effect
   * @param {import("./rest.js").Request} request
   * @param {string} method
   * @param {string | undefined} input
   * @param {Options} options
   */
  #call(effect, request, method, input, options) {
    return this.#caller.call({ effect, request, takes: ["ifMatch"], onSocket: { address: this.#address, method, input } }, options);
  }
}

/** @param {string} method */
function pathOf(method) {
  // The socket would take these for the view and the delete themselves.
  if (method === "view" || method === "delete") throw new TypeError(`${method} is no command or query; call ${method}()`);
  return `/${checkName("a method", method)}`;
}

/** A command that runs later. */
class Message {
  #caller;
  #target;

  /**
   * @param {Caller} caller
   * @param {string} id
   * @param {string} target
   */
  constructor(caller, id, target) {
    this.id = id;
    this.#caller = caller;
    this.#target = target;
  }

  /** @param {Options} [options] */
  async status(options = {}) {
    return (await this.#caller.call({ effect: "read", request: { verb: "GET", target: this.#target } }, options)).result;
  }

  /** @param {Options} [options] */
  wait(options = {}) {
    return this.#caller.awaitEnd(this.#target, options);
  }

  /** @param {Options} [options] */
  async cancel(options = {}) {
    await this.#caller.call({ effect: "repeatable", request: { verb: "DELETE", target: this.#target } }, options);
  }
}
