// A refusal may offer ways to go on. They disappear with its notice.

import * as draft from "./draft.js";
import { moveTo } from "./handover.js";
import { request } from "./http.js";
import { notify, sameDraft } from "./notice.js";
import { ask } from "./outbox.js";
import { byId, conversation, root } from "./page.js";

let retry = null; // This is the refused action, changed to be acceptable.

const refused = () => (retry.action === "send" ? draft.current() : draft.ofTurn(retry.reply));

byId("choice").addEventListener("refusal", ({ detail: { action, receipt } }) => {
  const { leave_out, more, without_pictures } = receipt;
  if (!more && !without_pictures) return;
  const turns = more === 1 ? "oldest turn" : `${more} oldest turns`;
  retry = { ...action, ...(more ? { leave_out } : { without_pictures }) };
  byId("leave-out").textContent = `Leave out the ${more ? turns : "pictures"}`;
  // A new chat would refuse the message's own pictures again.
  byId("start-afresh").hidden = !more && refused().attachments.some(({ picture }) => picture);
  byId("choice").hidden = false;
});

byId("leave-out").addEventListener("click", (event) => {
  ask({ ...retry, ...(retry.action === "send" && draft.current()) }, event.timeStamp);
  byId("box").focus();
});

byId("start-afresh").addEventListener("click", async () => {
  byId("choice").hidden = true;
  try {
    const { chat } = await (await request(`${root}/parts/${conversation}/afresh`, { method: "POST" })).json();
    await moveTo(chat, refused(), () => retry.action === "send" && draft.clear());
  } catch (error) {
    notify(error.message, sameDraft());
  }
});
