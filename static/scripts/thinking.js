// The thinking switch and the effort are the chat's settings, so the server draws their state.

import { notify, sameChat } from "./notice.js";
import { byId, on } from "./page.js";
import { act, afterFrame } from "./socket.js";

const saved = () => byId("thinking").dataset;
let shownEffort = saved().effort;

// Once a list has been used, it no longer follows its markup.
function showSavedEffort() {
  shownEffort = saved().effort;
  if (byId("effort")) byId("effort").value = shownEffort;
}

function choose(change) {
  const { thinks, effort } = saved();
  const choice = { thinking: JSON.parse(thinks), reasoning_effort: effort || null, ...change };
  if (!act({ action: "think", ...choice })) showSavedEffort();
}

on("click", "#think", (toggle) => choose({ thinking: toggle.ariaChecked !== "true" }));
on("change", "#effort", ({ value }) => choose({ reasoning_effort: value || null }));

afterFrame(({ action, refused }) => {
  const isRefused = refused && action === "think";
  if (isRefused) notify(refused, sameChat());
  if (isRefused || saved().effort !== shownEffort) showSavedEffort();
});
