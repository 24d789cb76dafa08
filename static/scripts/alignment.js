// Where a reply's source is on the page. Rendering drops marks and keeps the rest in order, so
// each text node is looked for in the source, after the one before it.

const FARTHEST = 5000; // a formula or an address may lie between two nodes

export class Alignment {
  #spans = []; // { node, offset, start, end }: from `offset` in the node is source[start:end]

  constructor(source, containers) {
    let cursor = 0;
    const place = (node, text, offset) => {
      const found = source.slice(cursor, cursor + FARTHEST + text.length).indexOf(text);
      if (found < 0) return false;
      const start = cursor + found;
      this.#spans.push({ node, offset, start, end: (cursor = start + text.length) });
      return true;
    };
    for (const node of containers.flatMap(textNodes)) {
      const text = node.data.trim();
      if (!text || place(node, text, node.data.indexOf(text))) continue;
      // It had an escape or an entity, or has grown past the source.
      for (const word of node.data.matchAll(/\S+/g)) place(node, word[0], word.index);
    }
  }

  /** None, if that part of the source is only marks or a formula. */
  rangesOf(start, end) {
    return this.#spans
      .filter((span) => span.start < end && start < span.end)
      .map(({ node, offset, ...span }) => new StaticRange({
        startContainer: node,
        startOffset: offset + Math.max(start, span.start) - span.start,
        endContainer: node,
        endOffset: offset + Math.min(end, span.end) - span.start,
      }));
  }

  /** The place in the source of a node's character. */
  sourceOf(node, offset) {
    const span = this.#spans.findLast((span) => span.node === node && span.offset <= offset);
    return span && Math.min(span.start + offset - span.offset, span.end - 1);
  }
}

function textNodes(container) {
  const nodes = [];
  const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.parentElement.closest("[data-chrome], math")) nodes.push(node);
  }
  return nodes;
}
