// Reasoning is open while it is all there is to read. It then folds, unless the reader is in it.

import { lastReply, on } from "./page.js";
import { isReadingBack } from "./scrolling.js";
import { afterFrame } from "./socket.js";

let thinking = null;
let chosen = null; // one that the reader has opened or closed

on("click", ".reasoning > summary", (summary) => (chosen = summary.parentElement));

afterFrame(() => {
  const hasFinished = thinking && !thinking.hasAttribute("data-thinking");
  if (hasFinished && thinking !== chosen && !isReadingBack()) thinking.open = false;
  thinking = lastReply()?.querySelector(":scope > [data-thinking]");
});
