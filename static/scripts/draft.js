// The message that is being written: its text, its attachments, the turn that it edits, and how
// many answers it asks for.

import { attached, setAttached } from "./attachments.js";
import { carried, remember } from "./memory.js";
import { byId, noteNewDraft, notify } from "./page.js";

const EMPTY = { message: "", attachments: [] };

const box = byId("box");
const three = byId("three");
let editing = null; // { reply, original, displaced }: the draft that was here comes back afterwards

export function current() {
  const answers = three.ariaPressed === "true" ? 3 : 1;
  return { message: box.value, attachments: attached(), instead_of: editing?.reply, answers };
}

const askFor = (answers) => (three.ariaPressed = answers > 1);

three.addEventListener("click", () => askFor(current().answers > 1 ? 1 : 3));

export const isEmpty = ({ message, attachments }) => !message.trim() && !attachments.length;

export function edit(draft) {
  box.focus();
  if (editing && box.value !== editing.original) {
    return notify("Another edit is under way. Send it or cancel it first.");
  }
  const displaced = editing?.displaced ?? current();
  editing = { reply: draft.instead_of, original: draft.message, displaced };
  show(draft);
}

export function cancelEdit() {
  const displaced = editing?.displaced;
  editing = null;
  if (displaced) show(displaced);
}

/** Empties the box, for a draft that goes to another chat. */
export function takeAll() {
  const taken = joined(current());
  show(EMPTY);
  cancelEdit();
  return taken;
}

/** The server has it. What was typed or attached since it was sent stays. */
export function takeOut(sent) {
  const { message, attachments } = current();
  const wasSent = (a) => sent.attachments.some((b) => a.name === b.name && a.text === b.text && a.picture?.url === b.picture?.url);
  const rest = {
    message: message.startsWith(sent.message) ? message.slice(sent.message.length) : message,
    attachments: attachments.filter((attachment) => !wasSent(attachment)),
  };
  const displaced = (sent.instead_of && editing?.displaced) || EMPTY;
  if (sent.instead_of) editing = null;
  if (sent.answers > 1) askFor(1);
  show(joined(displaced, rest));
}

/** The engine refused it after all. */
export function putBack(sent) {
  if (sent.answers > 1) askFor(sent.answers);
  if (sent.instead_of && !editing) {
    editing = { reply: sent.instead_of, original: null, displaced: current() };
    show(sent);
  } else {
    show(joined(sent, current()));
  }
}

export function joined(...drafts) {
  return {
    message: drafts.map((draft) => draft.message).filter(Boolean).join("\n"),
    attachments: drafts.flatMap((draft) => draft.attachments),
  };
}

function show({ message, attachments }) {
  box.value = message;
  setAttached(attachments);
  byId("editing").hidden = !editing;
  byId("edited").textContent = (editing?.original ?? message).slice(0, 100);
  noteNewDraft();
}

const left = remember("draft", (isTight) => {
  const draft = { ...current(), editing };
  if (!editing && isEmpty(draft)) return null;
  return isTight ? { ...draft, attachments: [], hasLost: draft.attachments.length > 0 } : draft;
});

editing = left?.editing ?? null;
askFor(left?.answers);
if (left || carried.draft) show(joined(left ?? EMPTY, carried.draft ?? EMPTY));
if (left?.hasLost) notify("The draft's attachments were too large to keep. Attach them again.");
if (carried.notice) notify(carried.notice);
