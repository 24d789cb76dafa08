// The one request for a reply that is under way. It has an id, so it can be sent again on each
// new socket and still run once. A message leaves the box only when the server has stored it.

import * as draft from "./draft.js";
import { reportFirstPaint } from "./first-paint.js";
import { forgetThisPage, leaveFor, remember } from "./memory.js";
import { byId, conversation, notify } from "./page.js";
import { followEnd } from "./scrolling.js";
import { act, afterFrame, isOffline, onClose, onOpen } from "./socket.js";

const MESSAGE_TOO_BIG = 1009;
const MAX_FRAME_MB = 16;

// A further round has no id of its own, so asking for it again could add a second one.
const repeatable = () => (pending?.action.action === "continue" ? null : pending);

// { action, isAccepted }
let pending = remember("outbox", (isTight) => (isTight ? null : repeatable())) ?? null;
let askedAt = null;
let turnedDown = null; // an action that would fit without the oldest turns

export const isAsking = () => pending !== null;

/** `at` is when the user asked, on this page's clock. */
export function ask(action, at) {
  if (isOffline() || (pending && !pending.isAccepted)) return;
  if (byId("stop")) return notify("A reply is still being written. Wait for it, or stop it.");
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
  pending = { action: { ...action, id }, isAccepted: false };
  // The time until a socket opens is no part of any reply.
  askedAt = act(pending.action) && action.action !== "continue" ? at : null;
  notify();
  followEnd();
}

onOpen(() => pending && act(pending.action));

const bytesOf = (action) => new Blob([JSON.stringify(action)]).size;

onClose((code) => {
  askedAt = null;
  pending = repeatable();
  // The server hangs up while the rest is on its way, so its code is often lost.
  if (pending && (code === MESSAGE_TOO_BIG || bytesOf(pending.action) > MAX_FRAME_MB * 2 ** 20)) {
    pending = null;
    notify(`This message is over the limit of ${MAX_FRAME_MB} MB. Shorten it, or remove pictures.`);
  }
});

afterFrame((receipt) => {
  if (!pending) return;
  const { action } = pending;
  const reply = action.action === "continue" ? action.reply : action.id;
  if (receipt.accepted === reply) accept(receipt);
  else if (receipt.over === reply) pending = null;
  else if (receipt.refused && receipt.action === action.action) refuse(receipt);
});

function accept(receipt) {
  if (!pending.isAccepted && pending.action.action === "send") draft.takeOut(pending.action);
  pending.isAccepted = true;
  if (askedAt !== null) reportFirstPaint(receipt.accepted, askedAt);
  // A new chat was reloaded just as its first message went out, and got another id.
  if (receipt.conversation === conversation) return;
  forgetThisPage();
  leaveFor(`/c/${receipt.conversation}`, { draft: draft.takeAll() });
}

function refuse({ refused, leave_out, more }) {
  const { action, isAccepted } = pending;
  pending = null;
  if (isAccepted && action.action === "send") draft.putBack(action);
  notify(refused);
  if (!more) return;
  turnedDown = { ...action, leave_out };
  byId("leave-out").textContent = `Leave out the ${more === 1 ? "oldest turn" : `${more} oldest turns`}`;
  byId("choice").hidden = false;
}

byId("leave-out").addEventListener("click", (event) => {
  ask({ ...turnedDown, ...(turnedDown.action === "send" && draft.current()) }, event.timeStamp);
  byId("box").focus();
});

byId("start-afresh").addEventListener("click", () => leaveFor("/", { draft: draft.takeAll() }));
