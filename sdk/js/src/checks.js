// Checks of what a program gives the client. Each throws before anything is sent.

/** The longest delay that setTimeout keeps. */
export const maxDelay = 2 ** 31 - 1;

/**
 * @param {string} what
 * @param {unknown} name
 */
export function checkName(what, name) {
  if (typeof name !== "string" || !/^[a-z][a-z0-9_-]{0,63}$/.test(name)) {
    throw new TypeError(`${JSON.stringify(name)} cannot name ${what}: use up to 64 of a-z, 0-9, _ and -, with a letter first`);
  }
  return name;
}

/**
 * Refuses half of a surrogate pair, which UTF-8 would turn into another id. The gateway has the other rules.
 * @param {unknown} id
 */
export function checkId(id) {
  if (typeof id !== "string" || id === "" || /\p{Surrogate}/u.test(id)) throw new TypeError("an id is a string of whole characters, and is not empty");
  return id;
}

/**
 * Refuses a misspelt option, since a lost key or condition would go unnoticed.
 * @param {object} options
 * @param {string[]} known
 */
export function checkOptions(options, known) {
  if (typeof options !== "object" || options === null) throw new TypeError("the options must be an object");
  for (const name of Object.keys(options)) {
    if (!known.includes(name)) throw new TypeError(`there is no option ${JSON.stringify(name)} here; there are ${known.join(", ")}`);
  }
}

/**
 * @param {string} what
 * @param {unknown} ms
 */
export function checkDuration(what, ms) {
  if (typeof ms !== "number" || !(ms > 0) || (ms > maxDelay && ms !== Infinity)) {
    throw new RangeError(`${what} is in milliseconds, above 0 and up to ${maxDelay}, or Infinity`);
  }
  return ms;
}

/**
 * Allows only keys that are the same in a header as on the socket.
 * @param {unknown} key
 */
export function checkKey(key) {
  if (typeof key !== "string" || !/^(?![ "])[ -~]{1,255}$/.test(key) || key.endsWith(" ")) {
    throw new TypeError("a key is 1 to 255 characters of printable ASCII, with no space at either end and no quote first");
  }
  return key;
}

/**
 * Returns the version that a call requires. An absent entity's version is undefined, and to take that for no condition would lose updates.
 * @param {{ifMatch?: string}} options
 */
export function conditionOf(options) {
  if ("ifMatch" in options && (typeof options.ifMatch !== "string" || !/^[!#-~]+$/.test(options.ifMatch))) {
    throw new TypeError('ifMatch is a version as the client gave it, or "*"; an absent entity has none');
  }
  return options.ifMatch;
}
