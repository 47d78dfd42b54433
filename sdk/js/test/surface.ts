// Compiles only if the code has each method and field that index.d.ts declares.
import type * as declared from "../index.js";
import { Client, parse, ShardkeelError, stringify } from "../src/index.js";

type Names<T> = { [N in keyof T]-?: unknown };

const client = new Client("http://localhost:8080");
const entity = client.entity("a", "b");

export const module: Names<typeof declared> = { Client, ShardkeelError, parse, stringify };
export const whole: Names<declared.Client> = client;
export const parts: [Names<declared.Entity>, declared.Message, Names<declared.Service>, Names<declared.Index>, Names<declared.Run>] = [
  entity,
  entity.message("m"),
  client.service("a"),
  client.index("a", "b"),
  client.workflow("a", "b"),
];
export const watch: Names<Omit<declared.PresenceWatch, "throw">> = entity.watch();
export const error: declared.ShardkeelError = new ShardkeelError({ status: 409, code: "a", detail: "b" });
