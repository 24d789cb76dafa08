// What this tab keeps of a chat, such as its draft, while the page is reloaded or another is open.

const CARRIED = "carried";
const LEFT_AT = "left at";

const parts = {};
const recalled = JSON.parse(sessionStorage.getItem(location.pathname)) ?? {};
let savedAt = location.pathname; // where this page last left a copy

/** What the page before this one handed on. */
export const carried = JSON.parse(sessionStorage.getItem(CARRIED)) ?? {};

/** Gives the part as it was left. `current` is told when the storage is too full for all of it. */
export function remember(name, current) {
  parts[name] = current;
  return recalled[name];
}

export const forget = (address) => sessionStorage.removeItem(address);

export function forgetThisPage() {
  for (const name in parts) delete parts[name];
}

export function leaveFor(address, handedOn) {
  sessionStorage.setItem(CARRIED, JSON.stringify(handedOn));
  location.assign(address);
}

function dropCopy() {
  if (savedAt) forget(savedAt);
  savedAt = null;
}

function save() {
  dropCopy();
  sessionStorage.setItem(LEFT_AT, location.pathname);
  try {
    store(false);
  } catch {
    store(true);
  }
}

function store(isTight) {
  const kept = Object.entries(parts).map(([name, current]) => [name, current(isTight)]);
  if (!kept.some(([, value]) => value)) return;
  sessionStorage.setItem((savedAt = location.pathname), JSON.stringify(Object.fromEntries(kept)));
}

// A new chat can get its own address after its reload has begun.
const leftAt = sessionStorage.getItem(LEFT_AT) ?? "/";
const isReload = performance.getEntriesByType("navigation")[0].type === "reload";
if (isReload && location.pathname === "/" && leftAt !== "/") location.replace(leftAt);

// A hidden tab can be discarded with no further event. A new chat's address changes, so while
// the page is in view, no copy is left to go stale.
dropCopy();
forget(CARRIED);
document.addEventListener("visibilitychange", () => (document.hidden ? save() : dropCopy()));
window.addEventListener("pagehide", save);
