import { inputParameters, parameters, target } from "./address.js";
import { checkName } from "./checks.js";

/** @typedef {import("../index.js").PageOptions} Options */

export class Index {
  #caller;
  #path;

  /**
   * @param {import("./caller.js").Caller} caller
   * @param {string} type
   * @param {string} name
   */
  constructor(caller, type, name) {
    this.#caller = caller;
    this.#path = `/v1/indexes/${checkName("a type", type)}/${checkName("an index", name)}`;
  }

  /**
   * @param {object} [filter]
   * @param {Options} [options]
   */
  page(filter = {}, options = {}) {
    return this.#get("", filter, options, ["from", "to", "order", "limit", "cursor"]);
  }

  /**
   * @param {object} [filter]
   * @param {Options} [options]
   */
  async *find(filter = {}, options = {}) {
    let cursor;
    do {
      /** @type {{items: any[], cursor?: string}} */
      const page = await this.#get("", filter, options, ["from", "to", "order"], cursor);
      yield* page.items;
      cursor = page.cursor;
    } while (cursor);
  }

  /**
   * @param {object} [filter]
   * @param {Options} [options]
   */
  async count(filter = {}, options = {}) {
    return (await this.#get("/_count", filter, options, ["from", "to"])).count;
  }

  /**
   * @param {string} below
   * @param {object} filter
   * @param {Options} options
   * @param {string[]} takes
   * @param {string} [cursor]
   */
  async #get(below, filter, options, takes, cursor = options.cursor) {
    // To leave such a part out would find everybody's entries.
    const blank = Object.entries(filter).find(([, value]) => value === undefined || value === null || Array.isArray(value));
    if (blank) throw new TypeError(`the part ${JSON.stringify(blank[0])} of the filter needs one value`);
    const range = parameters({ _from: options.from, _to: options.to, _order: options.order, _limit: options.limit, _cursor: cursor });
    const where = target({ path: this.#path, query: inputParameters(filter) }, below, range);
    return (await this.#caller.call({ effect: "read", takes, request: { verb: "GET", target: where } }, options)).result;
  }
}
