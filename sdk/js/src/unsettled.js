// The keys of calls whose outcome was unknown. A refusal of their repeat says nothing of the first call.
// All clients share them, since a program may repeat a call through a new one.

// Beyond this the oldest is forgotten.
const maxKeys = 10_000;

/** @type {Set<string>} */
const keys = new Set();

/**
 * @param {string} target
 * @param {string | undefined} key
 */
export function add(target, key) {
  if (key !== undefined) keys.add(`${target} ${key}`);
  if (keys.size > maxKeys) keys.delete(keys.values().next().value);
}

/**
 * @param {string} target
 * @param {string | undefined} key
 */
export function has(target, key) {
  return key !== undefined && keys.has(`${target} ${key}`);
}
