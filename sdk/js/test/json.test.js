import assert from "node:assert/strict";
import test from "node:test";
import { parse, stringify } from "shardkeel";

test("an integer is a number while that is safe, and else a bigint", () => {
  const text = '{"a":[9007199254740991,9007199254740992,-9007199254740993,18446744073709551615],"b":0.12345678901234566,"c":1.2345678901234568e+30}';
  const value = parse(text);
  assert.deepEqual(value.a, [9007199254740991, 9007199254740992n, -9007199254740993n, 18446744073709551615n]);
  assert.equal(stringify(value), text);
  assert.equal(parse("9007199254740993"), 9007199254740993n);
  assert.equal(stringify(-5n), "-5");
});

test("digits in a string stay text", () => {
  const value = { 'x":9007199254740993': ["\\", 9007199254740993n, '", 9007199254740993, "', "9007199254740993"] };
  assert.deepEqual(parse(stringify(value)), value);
  assert.deepEqual(Object.keys(parse('{"__proto__":9007199254740993}')), ["__proto__"]);
});

test("a number that JSON would change is refused by its name", () => {
  for (const cents of [2 ** 53, -(2 ** 63), NaN, Infinity]) assert.throws(() => stringify({ a: { cents } }), /"cents"/);
  assert.throws(() => stringify(() => {}), /not JSON/);
});

test("a value that JSON would lose is refused by its name", () => {
  for (const lines of [new Map([["a", 1]]), new Set([1]), Promise.resolve(1), new Date(NaN), Uint8Array.of(1), "\ud83d"]) {
    assert.throws(() => stringify({ a: { lines } }), /"lines"/);
  }
  assert.throws(() => stringify({ "\ud83d": 1 }), /half of a surrogate pair/);
  class Money {
    cents = 1;
  }
  assert.equal(stringify([new Money(), Object.create(null), new Date(0), "😀"]), '[{"cents":1},{},"1970-01-01T00:00:00.000Z","😀"]');
});

test("a bigint stays an integer where a program has given it a toJSON", (t) => {
  BigInt.prototype.toJSON = function () {
    return Number(this);
  };
  t.after(() => delete BigInt.prototype.toJSON);
  assert.equal(stringify([9007199254740993n]), "[9007199254740993]");
});
