// The Requests page: a row opens its Details, and buttons stop a request or clear the list.

import { request } from "../http.js";
import { byId, on, root } from "../page.js";
import { act, addToAddress, afterFrame, onOpen } from "../socket.js";

const panel = byId("inspector");
const linkOf = (key) => byId(`request-${key}`)?.querySelector("a");

let inspected = document.querySelector(".inspected")?.dataset.request ?? null;

function inspect(key) {
  inspected = key;
  panel.hidden = !key;
  panel.scrollTop = 0;
  for (const section of panel.querySelectorAll("section")) section.replaceChildren();
  history.replaceState(null, "", key ? `${root}/requests/${key}` : `${root}/requests`);
  act({ action: "inspect", reply: key });
}

function post(path) {
  request(`${root}/requests/${path}`, { method: "POST" }).catch((error) => (byId("offline").textContent = error.message));
}

function close() {
  const opener = linkOf(inspected);
  inspect(null);
  opener?.focus({ preventScroll: true });
}

on("click", "[data-request]", (row, event) => {
  const key = row.dataset.request;
  if (event.target.closest("[data-stop]")) return post(`${key}/stop`);
  if (!linkOf(key) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (key === inspected) return event.target.closest("a") && close();
  inspect(key);
  panel.focus();
});

byId("clear").addEventListener("click", () => post("clear"));
byId("close-inspector").addEventListener("click", close);
panel.addEventListener("keydown", (event) => event.key === "Escape" && close());

// A request that was cleared or deleted must take its text off the page.
afterFrame(() => inspected && !linkOf(inspected) && inspect(null));

addToAddress("details", () => inspected);
onOpen(() => act({ action: "inspect", reply: inspected })); // A click may have come while it opened.
