export const byId = (id) => document.getElementById(id);

/** This is a proxy's prefix, or else empty. Every address and storage key includes it. */
export const root = document.documentElement.dataset.root ?? "";

export const home = `${root}/`;

export const conversation = byId("app").dataset.conversation;

const lastTurn = () => byId("turns")?.lastElementChild ?? byId("screen");

export const lastReply = () => lastTurn()?.querySelector("article");

/** Include side-by-side answers. */
export const lastReplies = () => [...(lastTurn()?.querySelectorAll("article") ?? [])];

export const hasEnded = (reply) => ["done", "stopped", "failed"].includes(reply.dataset.state);

export const turnOf = (element) => element.closest("[data-turn]");

/** Delegate an event, since the server may replace elements at any time. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

/** Signal a change to the draft that was not typed. */
export const noteNewDraft = () => byId("box").dispatchEvent(new Event("redraft"));

export const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");

/** A chat has no address of its own until it has a message or settings. */
export const isNewChat = () => byId("title").dataset.address === home;
