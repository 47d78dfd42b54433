// A chat in one room of the market. The page's URL can give a room, a name, and a gateway or several.
import { Client } from "../../../sdk/js/src/index.js";

const pageSize = 50;
const $ = (id) => document.getElementById(id);
const settings = new URLSearchParams(location.search);
const roomName = settings.get("room") || "lobby";
const gateways = settings.has("gateway") ? settings.getAll("gateway") : "http://127.0.0.1:8080";
const myName = () => [...$("name").value.trim()].slice(0, 32).join("") || "Guest";

let room;
/** The number of the oldest message on the page. */
let oldest;

async function chat() {
  $("room").textContent = `#${roomName}`;
  $("name").value = settings.get("name") || `Guest ${Math.floor(100 + Math.random() * 900)}`;
  room = new Client(gateways, { WebSocket }).entity("room", roomName);
  const watch = room.watch({ presence: { name: myName() }, onConnection: showConnection });
  $("name").oninput = () => watch.setPresence({ name: myName() });

  for await (const { event, data } of watch) {
    if (event === "said") {
      $("messages").append(line(data));
    } else if (event === "_presence") {
      showOnline(data.present, watch.self);
    } else if (event === "view" || event === "reset") {
      // The view counts the messages so far, and every later one comes as an event.
      $("messages").replaceChildren();
      oldest = (data?.messages ?? 0) + 1;
      $("messages").className = oldest === 1 ? "new" : "";
      await showEarlier().catch(showError);
    }
  }
}

async function showEarlier() {
  const before = oldest;
  $("earlier").hidden = before <= 1;
  const { messages } = await room.query("history", { before, limit: pageSize });
  if (before !== oldest) return; // a second click, or a reset
  for (const message of messages) {
    $("messages").prepend(line(message));
    oldest = message.n;
  }
  $("earlier").hidden = oldest <= 1 || messages.length === 0;
}

async function say(submit) {
  submit.preventDefault();
  const text = $("text").value.trim();
  if (!text) return;
  $("text").value = "";
  showError(undefined);
  $("log").scrollTop = 0;
  try {
    await room.command("say", { text, from: myName() });
  } catch (error) {
    showError(error);
    if (error.outcome === "not_applied") $("text").value ||= text;
  }
}

function line({ from, text }) {
  return element("li", element("b", from || "Guest"), element("p", text));
}

function showOnline(present, self) {
  // Anybody can send any JSON as presence.
  const people = present.map(({ key, data }) => ({ key, name: typeof data?.name === "string" ? data.name : "Guest" }));
  people.sort((a, b) => a.name.localeCompare(b.name));
  $("online").replaceChildren(...people.map(({ key, name }) => element("li", element("bdi", name), key === self ? element("small", "you") : "")));
  $("count").textContent = people.length || "";
}

function showConnection(connected, error) {
  // A page that has never connected has probably been set up wrongly, so it says why.
  if (oldest === undefined) showError(error);
  $("status").textContent = connected ? "Connected" : "Connecting";
  $("status").className = connected ? "connected" : "";
}

function showError(error) {
  $("error").textContent = error?.message ?? "";
}

/** append makes a text node of a string, so markup in it stays text. */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

$("say").onsubmit = say;
$("earlier").onclick = () => showEarlier().catch(showError);
chat().catch((error) => {
  showError(error);
  showOnline([]);
  $("status").textContent = "Offline";
  $("status").className = "offline";
});
