// Plays a video of any length from the server's short pieces. The next piece waits in a second element.

import { ask, clamp, clock, make } from "./dom.js";

const FORMAT = make("video").canPlayType('video/mp4; codecs="avc1.42E01E"') ? "mp4" : "webm";
const SPEEDS = [1, 2, 4, 0.25, 0.5];
const pieceUrl = (token, number) => `/media/${token}/${number}.${FORMAT}`;

export const warm = (token) => token && fetch(pieceUrl(token, 0)).catch(() => {});

export class Player {
  token = null;
  time = 0;
  paused = false;
  onTime = () => {};
  #about = null;
  #number = 0;
  #loop = null; // a span that plays again and again, until she seeks out of it
  #speed = 1;

  constructor(root) {
    const video = () => make("video", { muted: true, playsInline: true, preload: "auto", onclick: () => this.toggle() });
    [this.front, this.back] = [video(), video()];
    this.back.hidden = true;
    this.message = make("p");
    this.button = make("button", { className: "toggle", ariaLabel: "Play or pause", onclick: () => this.toggle() });
    this.slider = make("input", { type: "range", step: "any", value: 0, ariaLabel: "Time" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.clock = make("span");
    const speed = make("button", { ariaLabel: "Speed" }, "1×");
    speed.onclick = () => {
      this.#speed = SPEEDS[(SPEEDS.indexOf(this.#speed) + 1) % SPEEDS.length];
      speed.textContent = `${this.#speed}×`;
      this.#resume();
    };
    root.append(
      make("div", { className: "screen" }, this.front, this.back, this.message),
      make("div", { className: "controls" }, this.button, this.slider, this.clock, speed),
    );
    for (const node of [this.front, this.back]) {
      node.onended = () => node === this.front && this.#next();
      node.onerror = () => node === this.front && this.#explain(node.src);
      node.onloadedmetadata = () => node === this.front && this.#ready();
    }
    const tick = () => {
      this.#follow();
      requestAnimationFrame(tick);
    };
    tick();
  }

  async show(token, { loop = null, otherwise = "" } = {}) {
    this.#loop = loop;
    if (token && token === this.token) {
      if (loop) this.seek(loop[0]);
      return;
    }
    [this.token, this.#about, this.time] = [token, null, loop?.[0] ?? 0];
    this.message.textContent = token ? "" : otherwise;
    this.clock.textContent = "";
    for (const node of [this.front, this.back]) {
      node.removeAttribute("src");
      node.load();
    }
    if (!token) return;
    try {
      const about = await ask(`/media/${token}`);
      if (token !== this.token) return;
      this.#about = about;
      this.slider.max = about.duration;
      this.seek(this.time);
    } catch (error) {
      if (token === this.token) this.message.textContent = error.message;
    }
  }

  keepTo(span) {
    if (this.#loop) this.#loop = span;
  }

  seek(seconds) {
    this.time = clamp(seconds, 0, this.#about ? this.#about.duration - 0.01 : Infinity);
    if (this.#loop && (this.time < this.#loop[0] || this.time >= this.#loop[1])) this.#loop = null;
    if (!this.#about) return;
    const { piece, pieces } = this.#about;
    this.#number = Math.min(Math.floor(this.time / piece), pieces - 1);
    const url = pieceUrl(this.token, this.#number);
    if (this.back.getAttribute("src") === url && this.back.readyState) {
      this.front.pause();
      [this.front, this.back] = [this.back, this.front];
      [this.front.hidden, this.back.hidden] = [false, true];
    }
    if (this.front.getAttribute("src") !== url) this.front.src = url;
    else if (this.front.readyState) this.#ready();
    this.#report();
  }

  step(direction) {
    if (!this.paused) this.toggle();
    this.seek(this.time + direction * (this.#about?.duration > 60 ? 0.5 : 0.1));
  }

  toggle() {
    this.paused = !this.paused;
    this.button.classList.toggle("paused", this.paused);
    this.#resume();
  }

  #ready() {
    if (!this.#about) return;
    const { piece, pieces } = this.#about;
    this.message.textContent = "";
    this.front.currentTime = this.time - this.#number * piece;
    this.#resume();
    const next = pieceUrl(this.token, (this.#number + 1) % pieces);
    if (pieces > 1 && this.back.getAttribute("src") !== next) this.back.src = next;
  }

  #resume() {
    this.front.playbackRate = this.#speed;
    if (this.paused) this.front.pause();
    else if (this.front.readyState) this.front.play().catch(() => {}); // a newer seek took over
  }

  #next() {
    if (!this.#about) return;
    const { piece, pieces } = this.#about;
    const next = this.#number + 1 < pieces ? (this.#number + 1) * piece : Infinity;
    this.seek(next < (this.#loop?.[1] ?? Infinity) ? next : (this.#loop?.[0] ?? 0));
  }

  #follow() {
    if (!this.#about || this.front.paused || this.front.seeking || this.front.readyState < 2) return;
    this.time = this.#number * this.#about.piece + this.front.currentTime;
    if (this.#loop && this.time >= this.#loop[1]) this.seek(this.#loop[0]);
    this.#report();
  }

  #report() {
    this.slider.value = this.time;
    this.clock.textContent = `${clock(this.time)} / ${clock(this.#about.duration)}`;
    this.onTime(this.time);
  }

  async #explain(url) {
    const reason = await fetch(url).then((response) => response.json()).catch(() => ({}));
    if (url === this.front.src) this.message.textContent = `Cannot play this: ${reason.error ?? "no reply"}`;
  }
}
