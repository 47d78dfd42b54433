// Node's entry point. Node 18 has Web Crypto, which makes the keys, but not as a global.
import { webcrypto } from "node:crypto";

globalThis.crypto ??= webcrypto;

export * from "./index.js";
