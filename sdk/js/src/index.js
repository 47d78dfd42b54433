export { Client } from "./client.js";
export { ShardkeelError } from "./errors.js";
export { parse, stringify } from "./json.js";
