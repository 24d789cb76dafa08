// This finds a reply's source on the page. Rendering drops marks and keeps the rest in order, so
// each text node is looked for in the source, after the one before it.

const FARTHEST = 5000; // A formula or a URL may lie between two nodes.

export class Alignment {
  #spans = []; // In each span, source[start:end] is at `offset` in `node`.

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
      // The node had an escape or an entity, or has grown past the source.
      for (const word of node.data.matchAll(/\S+/g)) place(node, word[0], word.index);
    }
  }

  /** Return no ranges for a part that is only marks or a formula. */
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

  /** Return the offset in the source of a node's character. */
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
