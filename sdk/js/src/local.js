// The types that have lately refused every key. To send them none spares each call a round trip.
// An entry that is out of date costs a call its key, and so some retries, but not its safety.
import { ShardkeelError } from "./errors.js";

const rememberFor = 60_000;
// Beyond this all are forgotten.
const maxTypes = 1024;

export class LocalTypes {
  /** @type {Map<string | undefined, number>} */
  #until = new Map();

  /** @param {string | undefined} type */
  has(type) {
    return performance.now() < (this.#until.get(type) ?? 0);
  }

  /**
   * @param {string | undefined} type
   * @param {unknown} error of an attempt. A key that is refused as busy is only one entity's trouble.
   */
  note(type, error) {
    if (!type || !(error instanceof ShardkeelError) || error.aboutKey !== "refused" || error.code !== "invalid_request") return;
    if (this.#until.size >= maxTypes) this.#until.clear();
    this.#until.set(type, performance.now() + rememberFor);
  }
}
