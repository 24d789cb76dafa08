// The page follows a growing reply until the reader scrolls up or selects, and again from the end.

import { byId, on } from "./page.js";
import { act, addToAddress, afterFrame, beforeFrame, onOpen } from "./socket.js";

const SETTLING_MS = 300;

const scroller = byId("scroller");
const turns = byId("turns");

let following = true;
let lastTop = 0;
let isPressing = false;
let anchor = null; // This turn keeps its place when earlier turns are added above it.
let sought = null; // This turn's id has been requested.

export const isReadingBack = () => !following || isSelecting();

export function followEnd() {
  if (isSelecting()) getSelection().removeAllRanges();
  setFollowing(true);
  scroller.scrollTop = scroller.scrollHeight;
}

export const stayPut = () => setFollowing(false);

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2;

function isSelecting() {
  const selection = getSelection();
  return isPressing || (selection.type === "Range" && selection.containsNode(turns, true));
}

function setFollowing(value) {
  following = value;
  byId("to-end").hidden = following || isAtEnd();
}

scroller.addEventListener("scroll", () => {
  setFollowing(isAtEnd() || (following && scroller.scrollTop >= lastTop));
  lastTop = scroller.scrollTop;
});
// A slow wheel moves by less than a growing reply would take back.
scroller.addEventListener("wheel", (event) => event.deltaY < 0 && lastTop > 0 && stayPut(), { passive: true });
turns.addEventListener("pointerdown", (event) => (isPressing = event.button === 0));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPressing = false));
on("click", "#turns summary", stayPut);
byId("to-end").addEventListener("click", () => {
  followEnd();
  scroller.focus();
});

const growth = new ResizeObserver(() => {
  if (isPressing && following) return; // It may be only a click.
  if (isReadingBack()) stayPut();
  else scroller.scrollTop = scroller.scrollHeight;
});
growth.observe(scroller);
growth.observe(turns);

// Earlier turns are fetched as the reader nears them, and once unasked, for the browser's Find.
const showEarlier = () => byId("earlier").firstChild && act({ action: "earlier" });
const nearing = new IntersectionObserver(
  (entries) => entries.at(-1).isIntersecting && !following && !sought && showEarlier(),
  { root: scroller, rootMargin: "600px" },
);
nearing.observe(byId("earlier"));
new Promise(onOpen).then(() => setTimeout(showEarlier, SETTLING_MS));
on("click", "#earlier button", showEarlier);
addToAddress("from", () => turns.firstElementChild?.dataset.turn);

beforeFrame(() => {
  const turn = following ? null : turns.firstElementChild;
  anchor = turn && { turn, top: turn.getBoundingClientRect().top };
});

afterFrame(({ refused, action }) => {
  if (anchor?.turn.isConnected && anchor.turn !== turns.firstElementChild) {
    scroller.scrollTop += anchor.turn.getBoundingClientRect().top - anchor.top;
  }
  if (refused && action === "show") sought = null;
  if (sought) arrive();
});

// An address that ends in #turn-ID leads to that turn, however old, on whichever branch.
function seek() {
  sought = location.hash.match(/^#turn-([\w-]+)$/)?.[1] ?? sought;
  if (!sought) return;
  history.replaceState(null, "", location.pathname);
  if (!arrive()) act({ action: "show", reply: sought });
}

function arrive() {
  const turn = byId(`turn-${sought}`);
  if (!turn) return false;
  sought = null;
  turn.scrollIntoView();
  turn.classList.add("sought");
  stayPut();
  return true;
}

onOpen(seek);
addEventListener("hashchange", seek);
