// A row of clips to label from the keyboard. The labels gather here, and reach the model as one change.
//
// An item has a `name`, a `thumbnail`, a `player`, a `verdict`, and the `scores` of some classes. It may have a
// `guess`, the `current` label that the model has for it, `more` to show below it, and `isUnusable`. The user's
// choice is its `label`.

import { Chooser } from "./chooser.js";
import { confirm } from "./dialogs.js";
import { counted, fill, h } from "./dom.js";
import { news } from "./model.js";

const queues = [];
addEventListener("keydown", (event) => queues.find((queue) => queue.stage.isConnected)?.onKey(event));
addEventListener("beforeunload", (event) => queues.some((queue) => queue.labelled.length) && event.preventDefault());

export function verdict(kind, title, explanation) {
  return h(`div.verdict.${kind}`, h("h2", title), h("p", explanation));
}

export class Queue {
  items = [];
  position = 0;

  /** `verb` is on the button that calls `submit(labelled items)`. */
  constructor(verb, submit) {
    Object.assign(this, { verb, submit, chooser: new Chooser((name) => this.label(name)) });
    for (const part of ["strip", "screen", "below", "judged", "others", "bar"]) this[part] = h(`div.${part}`);
    const panel = h("div.panel", this.judged, this.chooser.element, this.others);
    this.stage = h("div.stage", this.screen, panel, this.below);
    this.element = h("div.queue", this.strip, this.stage, this.bar);
    news.addEventListener("forgot", () => (this.chooser.recent = this.labelled.map((item) => item.label)));
    queues.push(this);
  }

  get item() {
    return this.items[this.position];
  }

  /** The items whose label would change the model. */
  get labelled() {
    return this.items.filter((item) => item.label && item.label !== item.current && !item.isUnusable);
  }

  reset(items, position = 0) {
    this.items = items;
    this.go(position);
  }

  go(position) {
    this.position = Math.max(0, Math.min(position, this.items.length - 1));
    this.draw();
    const thumbnail = this.strip.children[this.position];
    if (thumbnail) this.strip.scrollLeft = thumbnail.offsetLeft - (this.strip.clientWidth - thumbnail.clientWidth) / 2;
  }

  label(name) {
    if (this.item.isUnusable) return;
    this.item.label = name;
    this.go(this.position + 1);
  }

  onKey(event) {
    if (event.defaultPrevented || event.altKey || document.querySelector("dialog")) return;
    const isCommand = event.ctrlKey || event.metaKey;
    if (isCommand && event.key === "Enter") return this.send();
    if (isCommand || event.target.closest("input")) return;
    if (event.key === "Enter" && event.target.closest("button, a")) return;
    const { item, chooser } = this;
    const type = () => chooser.input.focus();
    const actions = {
      Enter: () => (item.guess ? chooser.choose(item.guess) : type()),
      ArrowRight: () => this.go(this.position + 1),
      ArrowLeft: () => this.go(this.position - 1),
      Backspace: () => {
        item.label = null;
        this.draw();
      },
      k: item.current && (() => this.label(item.current)),
      n: type,
      "/": type,
      ...Object.fromEntries(chooser.offered.map((name, row) => [row + 1, () => chooser.choose(name)])),
    };
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  send() {
    if (this.labelled.length) this.submit(this.labelled);
  }

  /** Resolves to whether the items may be replaced, which the user decides if some have labels. */
  async mayDiscard() {
    const lost = h(
      "p",
      `You have labelled ${counted(this.labelled.length, "clip")} that the model has not been told of.`,
    );
    return !this.labelled.length || confirm("Discard your labels?", lost, "Discard", { isDangerous: true });
  }

  draw() {
    const { item } = this;
    if (!item) return [this.strip, this.screen, this.below, this.judged].forEach((part) => fill(part));
    this.strip.hidden = this.items.length < 2;
    fill(
      this.strip,
      this.items.map((each, position) => this.thumbnail(each, position)),
    );
    const place = this.items.length > 1 && h("span", `${this.position + 1} of ${this.items.length}`);
    fill(this.screen, item.player, h("p.caption", h("span", { title: item.name }, item.name), place));
    fill(this.judged, item.verdict);
    fill(this.below, item.more);
    this.chooser.element.hidden = Boolean(item.isUnusable);
    this.chooser.show(item);
    fill(this.others, this.sameForOthers());
    this.drawBar();
  }

  thumbnail(item, position) {
    const attributes = {
      onclick: () => this.go(position),
      "aria-current": String(position === this.position),
      title: item.name,
    };
    const text = item.isUnusable
      ? h("span.failed", "unreadable")
      : item.label
        ? h("span.given", item.label)
        : h("span", item.note ?? "no label");
    return h("button.thumbnail", attributes, item.thumbnail, text);
  }

  /** Clips of a new class come in a `bunch`, dropped together or as one cluster, and get the same verdict. */
  sameForOthers() {
    const last = this.item.label ? this.item : this.items[this.position - 1];
    if (!last?.label || !last.bunch) return null;
    const isAlike = (item) => item.bunch === last.bunch && item.guess === last.guess;
    const others = this.items.filter((item) => isAlike(item) && !item.label && !item.isUnusable);
    const onclick = () => {
      for (const item of others) item.label = last.label;
      this.draw();
    };
    const text = `Also label the ${others.length > 1 ? `${others.length} others` : "other one"} like it as `;
    return others.length > 0 && h("button.link", { onclick }, text, h("strong", last.label));
  }

  drawBar() {
    const [count, { guess, current }] = [this.labelled.length, this.item];
    const hints = [
      guess && [["↵"], "accept"],
      current && [["K"], "keep"],
      [["1–9"], "choose"],
      this.items.length > 1 && [["←", "→"], "move"],
      [["⌫"], "clear"],
      [["Ctrl", "↵"], this.verb.toLowerCase()],
    ].filter(Boolean);
    fill(
      this.bar,
      h(
        "span.hints",
        hints.map(([keys, text]) =>
          h(
            "span",
            keys.map((key) => h("kbd", key)),
            text,
          ),
        ),
      ),
      h(
        "button.primary",
        { disabled: !count, onclick: () => this.send() },
        this.verb,
        count > 0 && ` ${counted(count, "clip")}`,
      ),
    );
  }
}
