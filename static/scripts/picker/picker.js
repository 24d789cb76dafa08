// The model picker is fetched when first opened, and polls only while it is open.

import { request } from "../http.js";
import { byId, on, root } from "../page.js";

const BUSY_MS = 300;
const QUIET_MS = 1500;
const PARTS = ["model-list", "model-load", "model-pull"]; // The form is left alone, as it may be in use.

let timer = null;
let latest = 0;
let styled = null;
let drawn = {};

/** This runs before the dialog is shown. */
export async function start() {
  drawn = {};
  styled ??= new Promise((done) => {
    const href = byId("picker").dataset.style;
    const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
    link.onload = link.onerror = done;
    document.head.querySelector("[href$='/dialog.css']").after(link); // A theme must come later.
  });
  await styled;
  refreshIn(BUSY_MS);
}

function refreshIn(ms) {
  clearTimeout(timer);
  timer = setTimeout(refresh, ms);
}

const isOpen = () => byId("dialog").open && byId("picker");

async function refresh() {
  if (!isOpen()) return;
  const mine = ++latest;
  const html = await request(`${root}/parts/models`).then((answer) => answer.text(), () => "");
  if (mine !== latest || !isOpen()) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const id of html ? PARTS : []) {
    const text = fresh.getElementById(id).outerHTML;
    if (text !== drawn[id]) await htmx.swap({ text, target: byId(id), swap: "outerMorph" });
    drawn[id] = text;
  }
  refreshIn(fresh.querySelector("[data-busy]") ? BUSY_MS : QUIET_MS);
}

async function act(action, fields) {
  const notice = Object.assign(byId("dialog-notice"), { textContent: "", className: "problem" });
  refreshIn(BUSY_MS);
  try {
    await request(`${root}/parts/models/${action}`, { method: "POST", body: JSON.stringify(fields) });
  } catch (error) {
    notice.textContent = error.message;
    notice.scrollIntoView({ block: "nearest" });
  }
  await refresh();
  if (action === "load" || action === "pull") byId(`model-${action}`)?.scrollIntoView({ block: "nearest" });
}

on("click", "[data-model-action]:not([aria-disabled])", ({ dataset }) => {
  const { modelAction, model, state, what } = dataset;
  act(modelAction, { model, state, what });
});

on("submit", "#pull", (form, event) => {
  event.preventDefault();
  act("pull", { model: form.elements.model.value });
});
