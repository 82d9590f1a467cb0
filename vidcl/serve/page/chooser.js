// The list of classes beside a clip, with a key for each, and the field for any other name.

import { fill, h, percent, quoted } from "./dom.js";
import { classNames, existingClass, folded } from "./model.js";

const KEYS = 9;

export class Chooser {
  recent = []; // the names that were chosen here, the latest first. Some may not be classes yet.
  offered = [];
  marked = 0; // the row that Enter takes while the user types

  constructor(onChoice) {
    this.onChoice = onChoice;
    this.list = h("div.choices");
    this.input = h("input", {
      placeholder: "Find a class, or name a new one",
      "aria-label": "Find a class, or name a new one",
      maxlength: 200,
      autocomplete: "off",
      oninput: () => this.mark(0),
      onkeydown: (event) => this.onTyping(event),
    });
    this.element = h("div.chooser", this.list, h("label.typing", h("kbd", "N"), this.input));
  }

  /** `item` has the `scores` of some classes, and may have a `guess` and a `label`. */
  show(item) {
    if (item !== this.item) this.input.value = "";
    this.item = item;
    const typed = this.input.value.trim();
    this.offered = typed ? this.matching(typed) : this.usual();
    fill(
      this.list,
      this.offered.map((name, row) => this.row(name, row, typed)),
    );
  }

  choose(name) {
    this.recent = [name, ...this.recent.filter((each) => each !== name)];
    this.input.value = "";
    this.input.blur();
    this.onChoice(name);
  }

  names() {
    return [...classNames(), ...this.recent.filter((name) => !existingClass(name)).sort()];
  }

  /** Where all fit, each class keeps its key from clip to clip. Otherwise the likeliest come first. */
  usual() {
    const names = this.names();
    if (names.length <= KEYS) return names;
    const { guess, current, label, scores } = this.item;
    const likeliest = [guess, current, ...scores.keys(), label, ...this.recent].filter((name) => names.includes(name));
    return [...new Set([...likeliest, ...names])].slice(0, KEYS);
  }

  matching(typed) {
    const place = (name) => (folded(name) === folded(typed) ? -1 : folded(name).indexOf(folded(typed)));
    const found = this.names().filter((name) => folded(name).includes(folded(typed)));
    found.sort((one, other) => place(one) - place(other));
    return found.length && place(found[0]) < 0 ? found.slice(0, KEYS) : [...found.slice(0, KEYS - 1), typed];
  }

  row(name, row, typed) {
    const [score, isMarked] = [this.item.scores.get(name), typed && row === this.marked];
    const isTyped = !this.names().includes(name);
    const remark = name === this.item.current ? "its label now" : !isTyped && !existingClass(name) && "new";
    return h(
      isMarked ? "button.choice.marked" : "button.choice",
      { onclick: () => this.choose(name), "aria-pressed": String(name === this.item.label), "--share": score ?? 0 },
      h("kbd", typed ? (isMarked ? "↵" : "") : String(row + 1)),
      h("span.name", { title: name }, isTyped ? `New class ${quoted(name)}` : name),
      remark && h("span.tag", remark),
      score !== undefined && h("span.score", percent(score)),
    );
  }

  mark(row) {
    this.marked = row;
    this.show(this.item);
  }

  onTyping(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) this.mark((this.marked + step + this.offered.length) % this.offered.length);
    else if (event.key === "Enter" && this.input.value.trim()) this.choose(this.offered[this.marked]);
    else if (event.key === "Escape") {
      this.input.value = "";
      this.input.blur();
      this.mark(0);
    } else return;
    event.preventDefault();
  }
}
