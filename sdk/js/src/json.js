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
 * Is JSON.stringify, but writes a bigint as an integer, and throws for a value that it would write wrongly.
 * @param {unknown} value
 */
export function stringify(value) {
  let mark = "";
  const text = JSON.stringify(value, function (name, part) {
    // A program may have given bigints a toJSON, which has run by now.
    const given = typeof this[name] === "bigint" ? this[name] : part;
    checkValue(name, name);
    checkValue(this[name] instanceof Date ? this[name] : given, name);
    if (typeof given !== "bigint") return part;
    mark ||= randomText();
    return mark + given;
  });
  if (text === undefined) throw new TypeError(`a value of the type ${typeof value} is not JSON`);
  return mark ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}

/**
 * Refuses what would reach the gateway as something else. It does not look inside an object.
 * @param {unknown} value
 * @param {string} name
 */
export function checkValue(value, name) {
  const subject = () => (name ? `the field ${JSON.stringify(name)}` : "the value");
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new RangeError(`${subject()} is ${value}, which JSON cannot hold`);
    // From 1e21 a number is written with an exponent, which no integer field accepts.
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21) {
      throw new RangeError(`${subject()} is ${value}, which may have been rounded; give it as a bigint`);
    }
  } else if (typeof value === "string") {
    if (/\p{Surrogate}/u.test(value)) throw new TypeError(`${subject()} has half of a surrogate pair`);
  } else if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new RangeError(`${subject()} is an invalid Date`);
  } else if (typeof value === "object" && value !== null && !Array.isArray(value) && !isRecord(value)) {
    throw new TypeError(`${subject()} is ${Object.prototype.toString.call(value)}, whose contents JSON would lose`);
  }
}

/**
 * Reports whether a value is an object whose fields are its contents, unlike a Map or a Promise.
 * @param {unknown} value
 * @returns {value is object}
 */
export function isRecord(value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/**
 * Writes an input once, so that each attempt sends the same, whatever becomes of the object.
 * @param {unknown} input
 */
export function bodyOf(input) {
  return input === undefined ? undefined : stringify(input);
}
