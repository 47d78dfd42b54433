// Follows a room over an event stream, and prints each message. The arguments are the room and the gateways.
import { Client } from "shardkeel";

const [room, ...urls] = process.argv.slice(2);
for await (const { event, data } of new Client(urls).entity("room", room).watch()) {
  console.log(event === "said" ? data.text : event);
}
