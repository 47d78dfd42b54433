import { failure } from "./errors.js";
import { parse } from "./json.js";

// No cluster gives a value of more than 32 MiB.
const maxLine = 64 << 20;

/**
 * Reads server-sent events until the stream ends. An event that is cut short is dropped.
 * @param {ReadableStream<Uint8Array>} body
 * @param {() => void} alive is called whenever bytes come
 * @param {import("./watch.js").Subscription["received"]} received
 */
export async function readEvents(body, alive, received) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let event = { event: "", id: "", data: "" };
  for (;;) {
    const { done, value } = await reader.read();
    if (done) return;
    alive();
    const lines = value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      // A gateway writes each field on one line.
      const [, name, text] = /^(event|id|data): (.*)$/s.exec(line) ?? [];
      if (name) event = { ...event, [name]: text };
      if (line !== "") continue;
      if (event.data) received(decode(event), event.data.length);
      event = { event: "", id: "", data: "" };
    }
    if (partial.length > maxLine) throw malformed(`has more than ${maxLine} characters`);
  }
}

/** @param {{event: string, id: string, data: string}} fields */
function decode({ event, id, data }) {
  if (!event || !id) throw malformed("lacks an id or a name");
  try {
    return { event, cursor: id, data: parse(data) };
  } catch (cause) {
    throw malformed("is not JSON", cause);
  }
}

/**
 * The error ends the watch, since another connection would only bring the same event.
 * @param {string} how
 * @param {unknown} [cause]
 */
function malformed(how, cause) {
  return failure("not_a_gateway", `an event ${how}`, "not_applied", cause);
}
