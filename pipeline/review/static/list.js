// A list of any length that keeps only the rows in view on the page.

import { make } from "./dom.js";

const HEIGHT = 60; // of .row
const SPARE = 4;

export class List {
  #rows = [];
  #nodes = new Map(); // by position

  constructor(root, draw) {
    Object.assign(this, { root, draw, content: make("div") });
    root.append(this.content);
    root.addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(root);
  }

  show(rows, reveal) {
    this.#rows = rows;
    this.content.style.height = `${rows.length * HEIGHT}px`;
    const { root } = this;
    if (reveal >= 0) {
      root.scrollTop = Math.min(reveal * HEIGHT, Math.max(root.scrollTop, (reveal + 1) * HEIGHT - root.clientHeight));
    }
    this.content.replaceChildren();
    this.#nodes.clear();
    this.#fill();
  }

  #fill() {
    const first = Math.max(0, Math.floor(this.root.scrollTop / HEIGHT) - SPARE);
    const end = Math.min(this.#rows.length, first + Math.ceil(this.root.clientHeight / HEIGHT) + 2 * SPARE);
    for (const [place, node] of this.#nodes) {
      if (place < first || place >= end) {
        node.remove();
        this.#nodes.delete(place);
      }
    }
    for (let place = first; place < end; place++) {
      if (this.#nodes.has(place)) continue;
      const node = this.draw(this.#rows[place]);
      node.style.top = `${place * HEIGHT}px`;
      this.#nodes.set(place, node);
      this.content.append(node);
    }
  }
}
