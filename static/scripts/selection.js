// Replacing a text node's value, or highlighting a line of code, would drop a selection in it.
// So each end of the selection is kept as a count of characters, and put back after the frame.

import { byId } from "./page.js";
import { afterFrame, beforeFrame } from "./socket.js";

let ends = null;

function placeOf(node, offset) {
  const text = (node instanceof Element ? node : node.parentElement)?.closest(".prose");
  if (!text) return { node, offset };
  const before = new Range();
  before.setStart(text, 0);
  before.setEnd(node, offset);
  return { node, offset, textId: text.id, characters: before.toString().length };
}

function pointOf({ node, offset, textId, characters }) {
  const text = textId && byId(textId);
  const isUnmoved = node.isConnected && offset <= (node.length ?? node.childNodes.length);
  if (isUnmoved && placeOf(node, offset).characters === characters) return [node, offset];
  if (!text) return null;
  const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    // An end that stood at the start of a node must not slip back to the line before.
    const lastOffset = walker.currentNode.length - (offset === 0 ? 1 : 0);
    if (characters <= lastOffset) return [walker.currentNode, characters];
    characters -= walker.currentNode.length;
  }
  return [text, text.childNodes.length];
}

const pointsOf = (s) => [s.anchorNode, s.anchorOffset, s.focusNode, s.focusOffset];

function currentEnds() {
  // While the box has the focus, the selection is the box's own.
  const selection = document.activeElement?.matches("textarea, input") ? null : getSelection();
  return selection?.rangeCount && [
    placeOf(selection.anchorNode, selection.anchorOffset),
    placeOf(selection.focusNode, selection.focusOffset),
  ];
}

function restore(ends) {
  if (!ends || !ends.some((end) => end.textId)) return;
  const wanted = ends.flatMap(pointOf);
  const selection = getSelection();
  const hasMoved = pointsOf(selection).some((value, index) => value !== wanted[index]);
  if (hasMoved && !wanted.includes(null)) selection.setBaseAndExtent(...wanted);
}

export function keepingSelection(change) {
  const before = currentEnds();
  change();
  restore(before);
}

beforeFrame(() => (ends = currentEnds()));
afterFrame(() => restore(ends));
