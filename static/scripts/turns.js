// The tools under a message and its reply.

import * as draft from "./draft.js";
import { ask } from "./outbox.js";
import { byId, notify, on, turnOf } from "./page.js";
import { stayPut } from "./scrolling.js";
import { act, afterFrame } from "./socket.js";

let nextFocus = null; // the selector of the button that takes over from one that is leaving

on("click", "[data-tool=edit]", (button) => {
  const turn = turnOf(button);
  const textOf = (parent, selector) => parent.querySelector(selector).textContent;
  const attachments = [...turn.querySelectorAll(".attachment")].map((attachment) => ({
    name: textOf(attachment, ".name"),
    text: textOf(attachment, ".contents"),
  }));
  draft.edit({ message: textOf(turn, ".message"), attachments, instead_of: turn.dataset.turn });
});

on("click", "[data-tool=regenerate], [data-tool=continue]", (button, event) => {
  ask({ action: button.dataset.tool, reply: turnOf(button).dataset.turn }, event.timeStamp);
  // The button is about to go. On a phone, the box would bring up the keyboard.
  byId(event.pointerType === "touch" ? "scroller" : "box").focus();
});

on("click", "[data-tool=branch]", ({ name, value }) => {
  if (!value || !act({ action: "show", reply: value })) return;
  nextFocus = `#turn-${value} [name=${name}]`;
  notify();
  stayPut();
});

afterFrame(({ action, refused }) => {
  if (refused && action === "show") notify(refused);
  const button = nextFocus && document.querySelector(nextFocus);
  button?.focus();
  if (button || refused) nextFocus = null;
});
