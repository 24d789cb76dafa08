// Searching the chats, and keeping the address and the tab's title in step with this one.

import { request } from "./http.js";
import { byId, on } from "./page.js";
import { act, addToAddress, afterFrame } from "./socket.js";

const TYPING_PAUSE_MS = 100;

const search = byId("search");
const results = byId("results");
let searching = null;
let pause = null;

search.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(showResults, TYPING_PAUSE_MS);
});

async function showResults() {
  searching?.abort();
  const { signal } = (searching = new AbortController());
  if (!search.value.trim()) return results.replaceChildren();
  try {
    const address = `/parts/search?${new URLSearchParams({ q: search.value })}`;
    results.innerHTML = await (await request(address, { signal })).text();
  } catch (error) {
    if (!signal.aborted) results.textContent = error.message;
  }
}

on("click", "#more-chats", () => act({ action: "more_chats" }));
on("click", "#results a", () => byId("sidebar").togglePopover(false));

function followTitle() {
  const { textContent, dataset } = byId("title");
  const title = dataset.address === "/" ? "splitsecond" : `${textContent} · splitsecond`;
  if (document.title !== title) document.title = title;
  if (location.pathname !== dataset.address) history.replaceState(null, "", dataset.address);
}

followTitle();
afterFrame(followTitle);
// If the chat was deleted while this page was offline, its new socket must not start it again.
addToAddress("stored", () => byId("title").hasAttribute("data-stored") && 1);
