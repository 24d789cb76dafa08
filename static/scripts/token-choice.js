// The user chooses a token in the inspector, to see its alternatives.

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
