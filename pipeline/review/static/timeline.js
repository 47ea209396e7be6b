// One recording: a strip for all of it, and a lane for each class around the playhead.
// A click seeks. Dragging moves an event or one of its ends, or on an empty lane draws a new one.

import { $, clamp, clock, coloured, make } from "./dom.js";

const TICKS = [0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];
const DRAG_PIXELS = 4;
const LEAST_SECONDS = 0.1;

export class Timeline {
  #view = { duration: 1, events: [], classes: [] };
  #from = 0;
  #wanted = 60; // seconds in view
  #time = 0;
  #drag = null;

  constructor({ seek, select, change, colour }) {
    Object.assign(this, { seek, select, change, colour });
    this.playhead = make("div", { className: "playhead" });
    const [overview, detail] = [$("overview"), $("detail")];
    overview.onpointerdown = (event) => seek((event.offsetX / overview.clientWidth) * this.#view.duration);
    detail.onpointerdown = (event) => this.#press(event);
    detail.onpointermove = (event) => this.#move(event);
    detail.onpointerup = () => this.#release();
    detail.onpointercancel = () => {
      this.#drag = null;
      this.#draw();
    };
    new ResizeObserver(() => this.#draw()).observe(detail);
  }

  get #length() {
    return Math.min(this.#wanted, this.#view.duration);
  }

  show(view) {
    this.#view = view;
    this.#from = clamp(this.#from, 0, view.duration - this.#length);
    this.#draw();
  }

  zoom(factor) {
    this.#wanted = clamp(this.#length * factor, 2, this.#view.duration);
    this.#centre();
  }

  follow(time) {
    this.#time = time;
    if (!this.#drag && (time < this.#from || time > this.#from + this.#length)) this.#centre();
    this.playhead.style.left = this.#place(time);
  }

  #centre() {
    this.#from = clamp(this.#time - this.#length / 3, 0, this.#view.duration - this.#length);
    this.#draw();
  }

  #place(time) {
    return `${(100 * (time - this.#from)) / this.#length}%`;
  }

  #timeAt(pointer) {
    const box = $("detail").getBoundingClientRect();
    return clamp(this.#from + ((pointer.clientX - box.left) / box.width) * this.#length, 0, this.#view.duration);
  }

  #lay(node, { start, end }) {
    Object.assign(node.style, { left: this.#place(start), width: `${(100 * (end - start)) / this.#length}%` });
    return node;
  }

  #bar(event) {
    const edges = ["start", "end"].map((edge) => {
      const handle = make("i");
      handle.dataset.edge = edge;
      return handle;
    });
    const node = make("div", { className: "event", event }, ...edges);
    node.classList.toggle("answered", Boolean(event.answered));
    node.classList.toggle("selected", event.key === this.#view.selected);
    return this.#lay(coloured(node, this.colour(event.label)), event);
  }

  #draw() {
    if (this.#drag) return;
    const [from, to] = [this.#from, this.#from + this.#length];
    const ruler = make("div", { className: "ruler" });
    const step = TICKS.find((seconds) => (seconds / this.#length) * $("detail").clientWidth > 70) ?? 14400;
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      ruler.appendChild(make("span", {}, clock(time, step < 1 ? 1 : 0))).style.left = this.#place(time);
    }
    const inView = this.#view.events.filter((event) => event.end > from && event.start < to);
    const lanes = this.#view.classes.map((label) => {
      const bars = inView.filter((event) => event.label === label).map((event) => this.#bar(event));
      return make("div", { className: "lane", label }, make("span", {}, label), ...bars);
    });
    $("detail").replaceChildren(ruler, ...lanes, this.playhead);
    this.playhead.style.left = this.#place(this.#time);
    this.#drawOverview();
  }

  #drawOverview() {
    const canvas = $("overview");
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    const [pen, scale] = [canvas.getContext("2d"), canvas.width / this.#view.duration];
    for (const event of this.#view.events) {
      pen.fillStyle = this.colour(event.label);
      pen.fillRect(event.start * scale, canvas.height / 5, Math.max(1, (event.end - event.start) * scale), canvas.height * 0.6);
    }
    Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2 * devicePixelRatio });
    if (this.#length < this.#view.duration) pen.strokeRect(this.#from * scale, 0, this.#length * scale, canvas.height);
  }

  #press(pointer) {
    if (pointer.button) return;
    const { target } = pointer;
    const [node, lane] = [target.closest(".event"), target.closest(".lane")];
    this.#drag = { node, lane, old: node?.event, edge: target.dataset.edge, x: pointer.clientX, at: this.#timeAt(pointer) };
    $("detail").setPointerCapture(pointer.pointerId);
  }

  #move(pointer) {
    const drag = this.#drag;
    if (!drag?.lane || (!drag.span && Math.abs(pointer.clientX - drag.x) < DRAG_PIXELS)) return;
    const [{ old, edge, at }, time] = [drag, this.#timeAt(pointer)];
    if (!old) {
      drag.span = { start: Math.min(at, time), end: Math.max(at, time) };
      drag.node ??= drag.lane.appendChild(this.#bar({ ...drag.span, label: drag.lane.label, answered: true }));
    } else if (edge === "start") {
      drag.span = { start: Math.max(0, Math.min(time, old.end - LEAST_SECONDS)), end: old.end };
    } else if (edge === "end") {
      drag.span = { start: old.start, end: Math.max(time, old.start + LEAST_SECONDS) };
    } else {
      const shift = clamp(time - at, -old.start, this.#view.duration - old.end);
      drag.span = { start: old.start + shift, end: old.end + shift };
    }
    this.#lay(drag.node, drag.span);
  }

  #release() {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    if (drag.span && drag.span.end - drag.span.start >= LEAST_SECONDS / 2) {
      this.change(drag.old, { ...drag.span, label: drag.lane.label });
      return;
    }
    if (drag.old) this.select(drag.old);
    this.seek(drag.at);
    this.#draw();
  }
}
