// What this tab keeps of a chat, such as its draft, while the page is reloaded or another is open.

const parts = {};
const recalled = JSON.parse(sessionStorage.getItem(location.pathname)) ?? {};
let savedAt = location.pathname; // where this page last left a copy

/** Gives the part as it was left. */
export function remember(name, current) {
  parts[name] = current;
  return recalled[name];
}

export const forget = (address) => sessionStorage.removeItem(address);

/** Goes to another chat's address with these parts, and keeps nothing of this one. */
export function leaveFor(address, carried = {}) {
  for (const name in parts) delete parts[name];
  const there = JSON.parse(sessionStorage.getItem(address));
  sessionStorage.setItem(address, JSON.stringify({ ...there, ...carried }));
  location.assign(address);
}

function dropCopy() {
  if (savedAt) forget(savedAt);
  savedAt = null;
}

function save() {
  dropCopy();
  const kept = Object.entries(parts).map(([name, current]) => [name, current()]);
  if (!kept.some(([, value]) => value)) return;
  sessionStorage.setItem((savedAt = location.pathname), JSON.stringify(Object.fromEntries(kept)));
}

// A hidden tab can be discarded with no further event. A new chat's address changes, so while
// the page is in view, no copy is left to go stale.
dropCopy();
document.addEventListener("visibilitychange", () => (document.hidden ? save() : dropCopy()));
window.addEventListener("pagehide", save);
