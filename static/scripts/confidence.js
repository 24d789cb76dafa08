// The user may branch from a token's alternative, or ask for a reply with probabilities.

import { ask } from "./outbox.js";
import { on } from "./page.js";

on("click", "[data-alternative]", (button, event) => {
  const { of, token } = button.closest("table").dataset;
  ask({ action: "branch", reply: of, token: +token, alternative: +button.dataset.alternative }, event.timeStamp);
});

on("click", "[data-weigh]", (button, event) => {
  ask({ action: "regenerate", reply: button.dataset.weigh, options: { alternatives: 5 } }, event.timeStamp);
});
