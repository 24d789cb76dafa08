// The server sends a formula as it was written, and this typesets it. htmx is set to leave the
// element's children alone, so a formula in a growing paragraph is typeset only once.

import { loadTypesetter, typeset } from "./maths/typesetter.js";

let loading = null;
let isLoaded = false;

async function load() {
  await loadTypesetter();
  isLoaded = true;
  for (const formula of document.querySelectorAll("tex-formula")) formula.draw();
}

class Formula extends HTMLElement {
  static observedAttributes = ["class", "data-tex", "data-written"];

  #asWritten = this.firstElementChild;
  #drawnFrom = null;

  attributeChangedCallback() {
    loading ??= load().catch(console.error); // Formulas can still be read as written.
    this.draw();
  }

  draw() {
    const { tex, written } = this.dataset;
    const isBlock = this.matches(".formula");
    const inputs = JSON.stringify([tex, written, isBlock, isLoaded]);
    if (inputs === this.#drawnFrom) return;
    this.#drawnFrom = inputs;
    this.#asWritten.textContent = written;
    const math = isLoaded ? typeset(tex, isBlock) : null;
    this.replaceChildren(math ?? this.#asWritten);
  }

  showAsWrittenUntilPaint() {
    const math = this.firstElementChild;
    this.replaceChildren(this.#asWritten);
    requestAnimationFrame(() => this.#asWritten.replaceWith(math));
  }
}

customElements.define("tex-formula", Formula);

// The text of MathML has no roots, bars or powers, so a selection is copied with its TeX instead.
document.addEventListener("copy", () => {
  const selection = getSelection();
  if (selection.isCollapsed) return;
  const range = selection.getRangeAt(0);
  for (const formula of document.querySelectorAll("tex-formula:has(math)")) {
    if (!range.intersectsNode(formula)) continue;
    if (formula.contains(range.startContainer)) range.setStartBefore(formula);
    if (formula.contains(range.endContainer)) range.setEndAfter(formula);
    formula.showAsWrittenUntilPaint();
  }
});
