// JSON in which no integer is rounded. A bigint passes through the built-in
// functions as a string with a random mark, which no other string can have.
import { randomText } from "./random.js";

const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * Is JSON.parse, but gives a bigint for an integer that a number cannot hold safely.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  if (!/(?:^|[\s:,[-])\d{16}/.test(text)) return JSON.parse(text);
  const mark = randomText();
  const marked = text.replace(stringOrNumber, (token) =>
    /^-?[1-9]\d{15,}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) => (typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value));
}

/**
 * Is JSON.stringify, but writes a bigint as an integer, and throws for a number that it would write wrongly.
 * @param {unknown} value
 */
export function stringify(value) {
  let mark = "";
  const text = JSON.stringify(value, function (name, part) {
    // A program may have given bigints a toJSON, which has run by now.
    const given = typeof this[name] === "bigint" ? this[name] : part;
    if (typeof given === "number") checkNumber(given, name);
    if (typeof given !== "bigint") return part;
    mark ||= randomText();
    return mark + given;
  });
  if (text === undefined) throw new TypeError(`a value of the type ${typeof value} is not JSON`);
  return mark ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}

/**
 * @param {number} n
 * @param {string} name
 */
export function checkNumber(n, name) {
  const subject = name ? `the field ${JSON.stringify(name)}` : "the value";
  if (!Number.isFinite(n)) throw new RangeError(`${subject} is ${n}, which JSON cannot hold`);
  // From 1e21 a number is written with an exponent, which no integer field accepts.
  if (Math.abs(n) > Number.MAX_SAFE_INTEGER && Math.abs(n) < 1e21) {
    throw new RangeError(`${subject} is ${n}, which may have been rounded; give it as a bigint`);
  }
}

/**
 * Writes an input once, so that each attempt sends the same, whatever becomes of the object.
 * @param {unknown} input
 */
export function bodyOf(input) {
  return input === undefined ? undefined : stringify(input);
}
