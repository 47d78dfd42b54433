/**
 * Reads server-sent events until the stream ends. An event that is cut short is dropped.
 * @param {ReadableStream<Uint8Array>} body
 * @param {() => void} alive is called whenever bytes come
 * @param {(event: {event: string, id: string, data: string}) => void} received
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
      if (event.data) received(event);
      event = { event: "", id: "", data: "" };
    }
  }
}
