// A screen reader hears a reply once, when it has ended. Nothing in a reply is a live region.

import { byId, hasEnded, lastReply } from "./page.js";
import { afterFrame } from "./socket.js";

const LINGER_MS = 5000; // afterwards, a reader going down the page should not meet it again

const announcer = byId("announcer");
let awaited = null;
let clearing = null;

afterFrame(() => {
  const reply = lastReply();
  if (reply && !hasEnded(reply)) awaited = reply.id;
  else if (reply?.id === awaited) announce(reply);
});

function announce(reply) {
  awaited = null;
  const parts = reply.querySelectorAll("[data-text], .ending");
  const bars = [...reply.querySelectorAll("[data-text] [data-chrome]")];
  const text = [...parts].map((part) => part.innerText).join("\n");
  announcer.textContent = bars.reduce((rest, bar) => rest.replace(bar.innerText, ""), text);
  clearTimeout(clearing);
  clearing = setTimeout(() => announcer.replaceChildren(), LINGER_MS);
}
