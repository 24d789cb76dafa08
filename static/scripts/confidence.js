// The user chooses a token in the inspector, and may branch from an alternative.

import { ask } from "./outbox.js";
import { on } from "./page.js";
import { act } from "./socket.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

function choose(span) {
  const reply = document.querySelector(".inspected")?.dataset.turn;
  if (span) act({ action: "inspect", reply, token: [...span.parentElement.children].indexOf(span) });
}

on("click", ".tokens > span", choose);

on("keydown", ".tokens", ({ children }, event) => {
  if (!STEPS[event.key]) return;
  event.preventDefault();
  const span = children[[...children].findIndex((one) => one.ariaCurrent) + STEPS[event.key]];
  span?.scrollIntoView({ block: "nearest" });
  choose(span);
});

on("click", "[data-alternative]", (button, event) => {
  const { of, token } = button.closest("table").dataset;
  ask({ action: "branch", reply: of, token: +token, alternative: +button.dataset.alternative }, event.timeStamp);
});

on("click", "[data-weigh]", (button, event) => {
  ask({ action: "regenerate", reply: button.dataset.weigh, options: { alternatives: 5 } }, event.timeStamp);
});
