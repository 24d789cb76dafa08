// Leaving for another chat, with a draft to take along.

import * as draft from "./draft.js";
import * as store from "./draft-store.js";
import { leaveFor } from "./memory.js";

const addressOf = (chat) => (chat ? `/c/${chat}` : "/");

/** Goes to a stored chat or, without one, a new chat. `leaveBehind` runs once the draft is there. */
export async function moveTo(chat, moved, leaveBehind = () => {}) {
  if (!draft.isEmpty(moved)) await store.leave(chat, draft.asStored(moved));
  await leaveBehind();
  await store.settled();
  leaveFor(addressOf(chat));
}

/** The chat's stored draft goes with it. What is being written in this tab stays on the screen. */
export async function leaveDeletedChat({ isDeletedHere }) {
  const unsent = draft.unsent();
  await store.discard();
  if (isDeletedHere) return leaveFor("/");
  if (!draft.isEmpty(unsent)) await store.leave(null, { ...draft.asStored(unsent), isFromDeletedChat: true });
  leaveFor("/", "That chat was deleted in another tab.");
}
