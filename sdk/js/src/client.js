import { entityAddress, runAddress, singletonAddress } from "./address.js";
import { Caller } from "./caller.js";
import { checkDuration, checkOptions, maxDelay } from "./checks.js";
import { Entity } from "./entity.js";
import { Gateways } from "./gateways.js";
import { Index } from "./indexes.js";
import { stringify } from "./json.js";
import { Run } from "./run.js";
import { Service } from "./service.js";
import { Tokens } from "./tokens.js";

/**
 * @typedef {object} Settings what the parts of one client share
 * @property {Gateways} gateways
 * @property {Tokens} tokens
 * @property {typeof fetch} fetch
 * @property {number} timeout
 * @property {number} heartbeat
 */

/** index.d.ts describes this class, and those that it returns. */
export class Client {
  #caller;

  /**
   * @param {string | readonly string[]} urls
   * @param {import("../index.js").ClientOptions} [options]
   */
  constructor(urls, options = {}) {
    checkOptions(options, ["token", "WebSocket", "timeout", "heartbeat", "fetch"]);
    const timeout = checkDuration("timeout", options.timeout ?? 30_000);
    const heartbeat = Math.min(checkDuration("heartbeat", options.heartbeat ?? 15_000), maxDelay);
    const settings = { gateways: new Gateways(urls), tokens: new Tokens(options.token, heartbeat), fetch: options.fetch ?? fetch, timeout, heartbeat };
    this.#caller = new Caller(settings, options.WebSocket);
  }

  /**
   * @param {string} type
   * @param {string} id
   */
  entity(type, id) {
    return new Entity(this.#caller, entityAddress(type, id));
  }

  /** @param {string} name */
  singleton(name) {
    return new Entity(this.#caller, singletonAddress(name));
  }

  /** @param {string} name */
  service(name) {
    return new Service(this.#caller, name);
  }

  /**
   * @param {string} type
   * @param {string} name
   */
  index(type, name) {
    return new Index(this.#caller, type, name);
  }

  /**
   * @param {string} name
   * @param {string} id
   */
  workflow(name, id) {
    return new Run(this.#caller, runAddress(name, id));
  }

  /**
   * @param {readonly object[]} steps
   * @param {import("../index.js").KeyOptions} [options]
   */
  async transact(steps, options = {}) {
    const body = stringify({ steps });
    return (await this.#caller.call({ effect: "keyed", request: { verb: "POST", target: "/v1/transactions", body } }, options)).result.results;
  }

  close() {
    this.#caller.close();
  }
}
