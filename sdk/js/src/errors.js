/** @typedef {import("../index.js").Outcome} Outcome */

export class ShardkeelError extends Error {
  /**
   * @param {import("../index.js").Problem} problem
   * @param {{cause?: unknown, retryAfter?: number, replayed?: boolean, key?: string, final?: boolean}} [more]
   */
  constructor(problem, more = {}) {
    const doubt = problem.outcome === "not_applied" ? "" : " (it may have taken effect)";
    super(`${problem.code}: ${problem.detail}${doubt}`, more.cause === undefined ? {} : { cause: more.cause });
    this.name = "ShardkeelError";
    this.status = problem.status;
    this.code = problem.code;
    this.detail = problem.detail;
    /** @type {Outcome} */
    this.outcome = doubt ? "unknown" : "not_applied";
    this.step = problem.step;
    this.traceId = problem.trace_id;
    this.retryAfter = more.retryAfter;
    this.replayed = more.replayed ?? false;
    this.key = more.key;
    this.aboutKey = problem.key;
    this.final = more.final ?? false;
  }
}

/**
 * Makes an error that is the client's own, and so has no status.
 * @param {string} code
 * @param {string} detail
 * @param {Outcome} outcome
 * @param {unknown} [cause]
 */
export function failure(code, detail, outcome, cause) {
  return new ShardkeelError({ status: 0, code, detail, outcome }, { cause });
}

/**
 * Copies an attempt's error, which several calls may share, with what is true of one whole call.
 * @param {ShardkeelError} error
 * @param {Outcome} outcome
 * @param {string} [key]
 */
export function restate(error, outcome, key) {
  const { status, code, detail, step, traceId, cause, retryAfter, replayed } = error;
  return new ShardkeelError({ status, code, detail, step, outcome, trace_id: traceId }, { cause, retryAfter, replayed, key });
}

/**
 * Reports whether another attempt could end otherwise. Whether one is safe is the caller's question.
 * @param {ShardkeelError} error
 */
export function isTransient({ code, status, replayed }) {
  if (code === "not_a_gateway") return status >= 500 || status === 408 || status === 429;
  if (status === 0) return code === "unreachable" || code === "token_failed";
  // A handler can reject with a 429 of its own, and that is its answer.
  return !replayed && (status === 503 || status === 504 || (status === 429 && code === "busy"));
}

/** @param {{status: number, code: string}} problem */
export function refusesToken({ status, code }) {
  return status === 401 && code === "unauthenticated";
}
