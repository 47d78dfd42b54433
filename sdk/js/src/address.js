// How entities, singletons and runs are named, in a URL and in JSON.
import { checkId, checkName } from "./checks.js";
import { checkValue, isRecord } from "./json.js";

/**
 * @typedef {object} Address
 * @property {string} path
 * @property {string[]} query parameters that go with the path, each encoded
 * @property {{type?: string, singleton?: string, workflow?: string, entity?: string}} fields as the socket has them
 */

/**
 * @param {string} type
 * @param {string} id
 * @returns {Address}
 */
export function entityAddress(type, id) {
  return { ...place(`/v1/entities/${checkName("a type", type)}`, id), fields: { type, entity: id } };
}

/**
 * @param {string} name
 * @returns {Address}
 */
export function singletonAddress(name) {
  return { path: `/v1/singletons/${checkName("a singleton", name)}`, query: [], fields: { singleton: name } };
}

/**
 * @param {string} workflow
 * @param {string} id
 * @returns {Address}
 */
export function runAddress(workflow, id) {
  return { ...place(`/v1/workflows/${checkName("a workflow", workflow)}`, id), fields: { workflow, entity: id } };
}

/**
 * Puts any id but a plain one in _id, since fetch and proxies resolve the dots in a path.
 * @param {string} root
 * @param {string} id
 */
function place(root, id) {
  const plain = /^[\w.~@:-]+$/.test(checkId(id)) && id !== "-" && !id.endsWith(".");
  return plain ? { path: `${root}/${id}`, query: [] } : { path: `${root}/-`, query: parameters({ _id: id }) };
}

/**
 * Returns a path with its query string.
 * @param {{path: string, query: string[]}} address
 * @param {string} [below]
 * @param {string[]} [more] parameters
 */
export function target({ path, query }, below = "", more = []) {
  const all = [...query, ...more];
  return path + below + (all.length > 0 ? `?${all.join("&")}` : "");
}

/**
 * Encodes each field as a parameter, and a list as a repeated one. It leaves out null and undefined.
 * @param {object} fields
 */
export function parameters(fields) {
  return Object.entries(fields).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => `${encodeURIComponent(name)}=${encodeURIComponent(scalar(name, item))}`),
  );
}

/**
 * Is parameters for a program's own fields, which must not pass for the gateway's.
 * @param {unknown} input
 */
export function inputParameters(input) {
  const fields = input ?? {};
  if (!isRecord(fields)) throw new TypeError("a query's input, or an index's filter, is an object with plain fields");
  const reserved = Object.keys(fields).find((name) => name.startsWith("_"));
  if (reserved) throw new TypeError(`a query cannot have the field ${JSON.stringify(reserved)}: names that start with _ are reserved`);
  return parameters(fields);
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function scalar(name, value) {
  checkValue(value, name);
  if (value instanceof Date) return value.toISOString();
  if (!["string", "number", "bigint", "boolean"].includes(typeof value)) {
    throw new TypeError(`the field ${JSON.stringify(name)} of a query must be a string, a number, a boolean, a Date or a list of those`);
  }
  return String(value);
}
