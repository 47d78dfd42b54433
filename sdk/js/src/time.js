import { maxDelay } from "./checks.js";
import { failure } from "./errors.js";

/**
 * Calls a function after a delay, which may be Infinity. It returns the function that prevents that.
 * @param {number} ms
 * @param {() => void} action
 */
export function after(ms, action) {
  const timer = ms === Infinity ? undefined : setTimeout(action, Math.min(ms, maxDelay));
  return () => clearTimeout(timer);
}

/**
 * Calls a function when a signal aborts, or now if it has. It returns the function that prevents that.
 * @param {AbortSignal | undefined} signal
 * @param {() => void} action
 */
export function onAbort(signal, action) {
  if (signal?.aborted) action();
  else signal?.addEventListener("abort", action);
  return () => signal?.removeEventListener("abort", action);
}

/**
 * Waits, but no longer than until the signal aborts.
 * @param {number} ms
 * @param {AbortSignal} signal
 */
export async function sleep(ms, signal) {
  let cancel = () => {};
  const elapsed = new Promise((resolve) => (cancel = after(ms, () => resolve(undefined))));
  await prepare(elapsed, signal).catch(cancel);
}

/**
 * Waits for something that a request needs before it is sent. An abort ends the wait, and not the work, which others may share.
 * @template T
 * @param {Promise<T>} work
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export function prepare(work, signal) {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(failure("unreachable", "the request was not sent in time", "not_applied")));
    work.then(resolve, reject).finally(forget);
  });
}

/**
 * Returns the pause after some failures in a row. It is random, so that clients do not come back together.
 * @param {number} failures
 * @param {number} [retryAfter] what the gateway has asked for, in seconds
 */
export function backoff(failures, retryAfter = 0) {
  return retryAfter * 1000 + Math.min(50 * 2 ** failures, 3000) * (0.5 + Math.random() / 2);
}
