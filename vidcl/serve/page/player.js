// <clip-player> plays the frames that the server sends as one tall picture. Only those on screen hold pixels.

import { get } from "./api.js";
import { h } from "./dom.js";
import { news } from "./model.js";

const LOOP_SECONDS = 3;
const KEPT_STRIPS = 300;
const strips = new Map();
const playing = new Set();
const prefersStillness = matchMedia("(prefers-reduced-motion: reduce)");
const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => (isIntersecting ? target.start() : target.stop())),
  { rootMargin: "200px" },
);

class ClipPlayer extends HTMLElement {
  canvas = h("canvas");
  turn = 0; // counts starts and stops, so that a picture that arrives late is dropped
  pointed = null; // how far along the pointer holds the clip

  connectedCallback() {
    this.append(this.canvas);
    this.onpointermove = (event) =>
      (this.pointed = event.pointerType === "mouse" ? event.offsetX / this.clientWidth : null);
    this.onpointerleave = () => (this.pointed = null);
    watcher.observe(this);
  }

  disconnectedCallback() {
    watcher.unobserve(this);
    this.stop();
  }

  async start() {
    const turn = ++this.turn;
    try {
      const strip = await this.load();
      if (!strip) throw new Error("No pictures are kept of this clip.");
      const bytes = Uint8Array.from(atob(strip.jpeg), (character) => character.charCodeAt(0));
      const bitmap = await createImageBitmap(new Blob([bytes]), { resizeWidth: this.width });
      if (turn !== this.turn) return bitmap.close();
      Object.assign(this, { bitmap, frames: strip.frames, shown: null });
      Object.assign(this.canvas, { width: bitmap.width, height: bitmap.height / strip.frames });
      this.dataset.state = "playing";
      this.draw(performance.now());
      playing.add(this);
    } catch (error) {
      this.dataset.state = "missing";
      this.title = error.message;
    }
  }

  stop() {
    this.turn++;
    playing.delete(this);
    this.bitmap?.close();
  }

  draw(now) {
    const moving = prefersStillness.matches ? 0.5 : (now / 1000 / LOOP_SECONDS) % 1;
    const frame = Math.max(0, Math.min(Math.floor((this.pointed ?? moving) * this.frames), this.frames - 1));
    if (frame === this.shown) return;
    this.shown = frame;
    const { width, height } = this.canvas;
    this.canvas.getContext("2d").drawImage(this.bitmap, 0, -frame * height, width, height * this.frames);
  }
}

customElements.define("clip-player", ClipPlayer);
setInterval(() => document.hidden || playing.forEach((each) => each.draw(performance.now())), 40);
news.addEventListener("forgot", () => strips.clear());

/** A player of the strip that `load` gives. With `width`, it holds the frames only that large. */
export function player(load, name, width) {
  return Object.assign(h("clip-player", { role: "img", "aria-label": name }), { load, width });
}

function fetched(path, size) {
  const key = `${path} ${size}`;
  if (!strips.has(key)) {
    const strip = get(path, { size });
    strips.set(key, strip);
    strip.catch(() => null).then((found) => found || strips.delete(key)); // it may have pictures later
    if (strips.size > KEPT_STRIPS) strips.delete(strips.keys().next().value);
  }
  return strips.get(key);
}

export const storedPlayer = (clip, size = "small") =>
  player(() => fetched(`clips/${clip.id}/pictures`, size), clip.path);
export const poolPlayer = (clip, size = "small") => player(() => fetched(`pool/${clip.id}/pictures`, size), clip.path);
