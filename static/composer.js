// The message box. Its text leaves only when the server accepts it, and comes back if the engine
// then refuses it.

import { reportFirstPaint } from "./first-paint.js";

const form = document.getElementById("composer");
const box = form.elements.message;
const notice = document.getElementById("notice");

const DRAFT = "draft";
const MESSAGE_TOO_BIG = 1009;
const COMPOSING = 229; // Safari ends a composition before the Enter that confirms it arrives.

let pressedAt = null;
let sent = null; // { text, at, accepted }

const isOffline = () => document.body.classList.contains("offline");
const stopButton = () => document.getElementById("stop");

// Unsent text follows the tab through a reload, or into a new chat.
box.value ||= sessionStorage.getItem(DRAFT) ?? "";
sessionStorage.removeItem(DRAFT);
window.addEventListener("pagehide", () => sessionStorage.setItem(DRAFT, box.value));

box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey) return;
  if (event.isComposing || event.keyCode === COMPOSING) return;
  event.preventDefault();
  pressedAt = event.timeStamp;
  form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) stopButton()?.click();
});

// These two capture, so that they can hold an event back from htmx.
document.addEventListener("click", (event) => {
  if (!event.target.closest("#action button")) return;
  box.focus();
  if (event.detail < 2) return;
  // Send and Stop trade places, and a double click must not press both.
  event.preventDefault();
  event.stopPropagation();
}, true);

document.addEventListener("submit", (event) => {
  const at = event.submitter ? event.timeStamp : pressedAt;
  if (!box.value.trim() || isOffline() || stopButton() || (sent && !sent.accepted)) {
    event.preventDefault();
    event.stopPropagation();
    return;
  }
  sent = { text: box.value, at, accepted: false };
  notice.textContent = "";
}, true);

document.addEventListener("htmx:ws:after:message:incoming", ({ detail }) => {
  const { accepted, refused } = JSON.parse(detail.message.data);
  if (accepted && sent) {
    sent.accepted = true;
    if (box.value.startsWith(sent.text)) box.value = box.value.slice(sent.text.length);
    reportFirstPaint(accepted, sent.at, detail.connection);
  }
  if (refused) {
    if (sent?.accepted) box.value = [sent.text, box.value].filter(Boolean).join("\n");
    sent = null;
    notice.textContent = refused;
  }
});

document.addEventListener("htmx:ws:close", ({ detail }) => {
  sent = null;
  if (detail.code === MESSAGE_TOO_BIG) {
    notice.textContent = "This message is over the limit of 1,000,000 characters. Shorten it.";
  }
});
