// The message that is being written: its text, its attachments, and the turn that it edits.

import { attached, setAttached } from "./attachments.js";
import { remember } from "./memory.js";
import { byId } from "./page.js";

const box = byId("box");
let editing = null; // { reply, displaced }: the draft that was here comes back afterwards

export function current() {
  return { message: box.value, attachments: attached(), instead_of: editing?.reply };
}

export const isEmpty = ({ message, attachments }) => !message.trim() && !attachments.length;

export function edit(draft) {
  editing = { reply: draft.instead_of, displaced: editing?.displaced ?? current() };
  show(draft);
  box.focus();
}

export function cancelEdit() {
  const displaced = editing?.displaced;
  editing = null;
  if (displaced) show(displaced);
}

/** The server has it. What was typed or attached since it was sent stays. */
export function takeOut(sent) {
  const { message, attachments } = current();
  const wasSent = (a) => sent.attachments.some((b) => a.name === b.name && a.text === b.text);
  show({
    message: message.startsWith(sent.message) ? message.slice(sent.message.length) : message,
    attachments: attachments.filter((attachment) => !wasSent(attachment)),
  });
  if (!sent.instead_of) return;
  const rest = current();
  cancelEdit();
  show(joined(current(), rest));
}

/** The engine refused it after all. */
export function putBack(sent) {
  if (sent.instead_of) edit(sent);
  else show(joined(sent, current()));
}

function joined(...drafts) {
  return {
    message: drafts.map((draft) => draft.message).filter(Boolean).join("\n"),
    attachments: drafts.flatMap((draft) => draft.attachments),
  };
}

function show({ message, attachments }) {
  box.value = message;
  setAttached(attachments);
  byId("editing").hidden = !editing;
}

const left = remember("draft", () => (editing || !isEmpty(current())) && { ...current(), editing });
if (left) {
  editing = left.editing;
  show(left);
}
