// Long code comes with only its start highlighted, so that drawing it holds up no other reply.
// Once its reply has ended, this asks for the rest.

import { request } from "./http.js";
import { byId, hasEnded, root } from "./page.js";
import { keepingSelection } from "./selection.js";
import { afterFrame } from "./socket.js";

const MAX_BATCH_CHARACTERS = 120_000;

let linesBefore = null; // It maps each line's text to its HTML before a frame with long code.
let isAsking = false;

function waitingBlocks() {
  return [...document.querySelectorAll("code[data-highlight]")].filter((code) => {
    const reply = code.closest("article[data-state]");
    return !reply || hasEnded(reply);
  });
}

function paint(line, html) {
  if (html !== undefined && html !== line.innerHTML) line.innerHTML = html;
}

/** The latest come first, since a chat opens at its end. */
function nextBatch() {
  let characters = 0;
  const fits = (code) => (characters += code.textContent.length) <= MAX_BATCH_CHARACTERS;
  return waitingBlocks().reverse().filter((code, index) => fits(code) || index === 0);
}

async function highlight(blocks) {
  const asked = blocks.map((code) => [code.dataset.highlight, code.textContent]);
  const answers = await request(`${root}/parts/highlight`, { method: "POST", body: JSON.stringify(asked) })
    .then((answer) => answer.json())
    .catch(() => []); // The code can be read as it is.
  keepingSelection(() => {
    for (const [index, code] of blocks.entries()) {
      if (code.textContent !== asked[index][1]) continue;
      delete code.dataset.highlight;
      [...code.children].forEach((line, number) => paint(line, answers[index]?.[number]));
    }
  });
}

async function highlightAll() {
  isAsking = true;
  for (let batch = nextBatch(); batch.length; batch = nextBatch()) await highlight(batch);
  isAsking = false;
}

byId("app").addEventListener("htmx:ws:before:message:incoming", ({ detail }) => {
  if (!detail.message.data.includes("data-highlight=")) return;
  const lines = [...document.querySelectorAll(".code code > span:has(span)")];
  linesBefore = new Map(lines.map((line) => [line.textContent, line.innerHTML]));
});

afterFrame(() => {
  if (!linesBefore) return;
  // Code that was highlighted as it streamed keeps those colours meanwhile.
  keepingSelection(() => {
    for (const line of document.querySelectorAll("code[data-highlight] > span:not(:has(span))")) {
      paint(line, linesBefore.get(line.textContent));
    }
  });
  linesBefore = null;
  if (!isAsking) highlightAll();
});
