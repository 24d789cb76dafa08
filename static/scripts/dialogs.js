// The one dialog. The server draws its contents, and its forms go over the socket.

import { request, upload } from "./http.js";
import { leaveDeletedChat } from "./handover.js";
import { notify, sameChat, sameDraft } from "./notice.js";
import { byId, conversation, on } from "./page.js";
import { act, afterFrame, isOffline } from "./socket.js";

const ANY_OBJECT = { kind: "json_schema", source: '{"type": "object"}' };

const dialog = byId("dialog");
let submitted = null;

function say(text, { isProblem = true } = {}) {
  const notice = byId("dialog-notice");
  notice.textContent = text;
  notice.className = isProblem ? "problem" : "";
  notice.scrollIntoView({ block: "nearest" });
}

on("click", "[data-dialog]", async (button) => {
  try {
    dialog.innerHTML = await (await request(button.dataset.dialog)).text();
    const script = dialog.querySelector("[data-script]")?.dataset.script; // few pages need it
    if (script) await (await import(script)).start();
  } catch (error) {
    return notify(error.message, isOffline() ? isOffline : sameDraft());
  }
  dialog.showModal();
  document.activeElement.closest("input")?.select();
});

on("click", "[data-close]", () => dialog.close());

on("submit", "dialog form[data-action]", (form, event) => {
  event.preventDefault();
  const { action } = form.dataset;
  const fields = action === "configure" ? setupOf(form) : Object.fromEntries(new FormData(form));
  submitted = { action, ...fields };
  if (!act(submitted)) say("The server cannot be reached. Try again when it is back.");
});

function setupOf(form) {
  const { system, stop, prefill, kind, source, must_call, as_default } = form.elements;
  const unescaped = (line) => line.replace(/\\([n\\])/g, (_all, sign) => (sign === "n" ? "\n" : sign));
  const strings = stop.value.split("\n").filter(Boolean).map(unescaped);
  const options = { stop: strings.length ? strings : null, prefill: prefill.value || null };
  for (const input of form.querySelectorAll("[type=number]")) {
    options[input.name] = input.value ? input.valueAsNumber : null;
  }
  const isObject = kind.value === "json_object";
  if (kind.value) options.constraint = isObject ? ANY_OBJECT : { kind: kind.value, source: source.value };
  const values = (selector) => [...form.querySelectorAll(selector)].map((input) => input.value);
  const tools = { tools: values("[name=tools]:checked"), distrust: values("[name=trust]:not(:checked)") };
  return { system: system.value, options, ...tools, must_call: must_call.checked, as_default: as_default.checked };
}

on("change", "[name=kind]", ({ form, value }) => {
  const { source } = form.elements;
  source.disabled = source.parentElement.hidden = !value || value === "json_object";
});

afterFrame(({ done, refused, action }) => {
  if (!submitted || (done ?? action) !== submitted.action) return;
  if (refused) return dialog.open ? say(refused) : notify(refused, sameChat());
  dialog.close();
  if (isDeletingThisChat()) leaveDeletedChat({ isDeletedHere: true });
});

const isDeletingThisChat = () => submitted?.action === "delete" && submitted.conversation === conversation;

afterFrame(({ deleted }) => deleted && !isDeletingThisChat() && leaveDeletedChat({ isDeletedHere: false }));

on("click", "#clear-cache", async () => {
  try {
    const cleared = await (await request("/parts/cache", { method: "POST" })).text();
    if (!byId("clear-cache")) return; // another dialog has been opened since
    dialog.innerHTML = cleared;
    byId("clear-cache").focus();
    say("Cleared, but for any reply that is being written.", { isProblem: false });
  } catch (error) {
    say(error.message);
  }
});

on("change", "#import", async (input) => {
  const [file] = input.files;
  if (!file) return;
  say(`Importing ${file.name}…`, { isProblem: false });
  try {
    say(summary(await upload("/import", file, input.dataset.maxBytes)), { isProblem: false });
  } catch (error) {
    say(error.message);
  }
  input.value = "";
});

function summary({ added, copied, present }) {
  return [
    `Chats imported: ${added + copied}.`,
    copied && `Added as copies, because they differ from the ones here: ${copied}.`,
    present && `Already here: ${present}.`,
  ].filter(Boolean).join(" ");
}
