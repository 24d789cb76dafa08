// This reports the time from Enter to the reply's first paint, on the browser's clock.

import { byId, hasEnded } from "./page.js";
import { act, afterFrame, onClose } from "./socket.js";

let awaited = null;
let hiddenAt = -Infinity;

export function reportFirstPaint(reply, sentAt) {
  awaited = { reply, sentAt };
  look();
}

function look() {
  const article = awaited && byId(`reply-${awaited.reply}`);
  if (!article) return;
  const { reply, sentAt } = awaited;
  const hasText = [...article.querySelectorAll(".prose, .call")].some((text) => text.textContent.trim());
  if (hasText || hasEnded(article)) awaited = null;
  // An animation frame runs just before a paint, so a task that it starts runs just after.
  if (hasText) requestAnimationFrame(() => setTimeout(report, 0, reply, sentAt));
}

// A hidden tab paints nothing, and a lost socket delays it: the figure then stays unknown.
function report(reply, sentAt) {
  if (document.hidden || hiddenAt > sentAt) return;
  act({ action: "painted", reply, on_screen_ms: performance.now() - sentAt });
}

document.addEventListener("visibilitychange", () => (hiddenAt = performance.now()));
onClose(() => (awaited = null));
afterFrame(look);
