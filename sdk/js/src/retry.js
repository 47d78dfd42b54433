// When a call is made again, and what its failure then says.
import { isTransient, refusesToken, restate, ShardkeelError } from "./errors.js";
import { backoff, sleep } from "./time.js";

/**
 * @template T
 * @typedef {object} Call
 * @property {"read" | "repeatable" | "once"} effect a write is repeatable if a second arrival changes nothing
 * @property {string} [key]
 * @property {boolean} [made] the key is the client's own, and not its caller's
 * @property {boolean} [inDoubt] an earlier call with the key may have taken effect
 * @property {(failures: number, key?: string) => Promise<T>} attempt
 */

/**
 * @template T
 * @param {Call<T>} call
 * @param {import("./scopes.js").Scope} scope
 * @param {boolean} renewable whether a refused token can be replaced
 * @returns {Promise<T>}
 */
export async function retry({ effect, key, made, inDoubt = false, attempt }, { signal, deadline }, renewable) {
  // Once an attempt may have taken effect, no later refusal says that it did not, except the key's own stored answer.
  let doubt = inDoubt;
  let mayRenew = renewable;
  let mayConfirm = key !== undefined;
  /** @type {ShardkeelError | undefined} */
  let last;
  const outcome = () => (doubt ? "unknown" : "not_applied");

  for (let failures = 0; !signal.aborted; failures++) {
    try {
      return await attempt(failures, key);
    } catch (error) {
      if (!(error instanceof ShardkeelError)) throw error;
      // The handler has made calls of its own, which the caller would make again with a new key.
      const failed = made && error.aboutKey === "needed" ? restate(error, "unknown") : error;
      doubt = effect !== "read" && (failed.outcome === "unknown" || (doubt && !failed.replayed));
      if (signal.aborted) break;
      last = failed;
    }
    if (doubt && effect === "once") throw restate(last, outcome(), key);
    if (made && last.aboutKey === "refused" && !doubt) {
      effect = "once";
      key = undefined;
      made = false;
    } else if (isTransient(last)) {
      const pause = backoff(failures, last.retryAfter);
      if (performance.now() + pause >= deadline) throw restate(last, outcome(), key);
      await sleep(pause, signal);
      mayRenew = renewable; // a new token can expire during an outage
    } else if (refusesToken(last) && mayRenew) {
      mayRenew = false;
    } else if (doubt && mayConfirm && last.outcome === "not_applied") {
      // If this was the handler's rejection, it is stored now, and its replay settles the doubt.
      mayConfirm = false;
    } else {
      throw restate(last, outcome(), key);
    }
  }
  const { code, detail, cause } = signal.reason;
  const after = last ? `; before that: ${last.code}: ${last.detail}` : "";
  throw new ShardkeelError({ status: 0, code, detail: detail + after, outcome: outcome() }, { cause: cause ?? last, key });
}
