// Accuracy over the model's updates.

import { emptyState, h, heading } from "./dom.js";
import { ACTIONS, model } from "./model.js";

const MOST_LABELS = 12; // along the bottom
const MOST_DOTS = 60;
const accuracyText = (accuracy) => (accuracy === null ? "–" : `${accuracy.toFixed(1)}%`);

/** Positions are in per cent, so the chart fits any width and its text keeps its size. */
function chart(steps) {
  const judged = steps.filter((step) => step.accuracy !== null);
  const lowest = Math.min(...judged.map((step) => step.accuracy));
  const floor = [80, 60, 0].find((level) => level <= lowest);
  const x = (step) => `${(100 * (step.number - 0.5)) / steps.length}%`;
  const y = (accuracy) => `${(100 * (100 - accuracy)) / (100 - floor)}%`;
  const levels = [0, 1, 2, 3, 4].map((quarter) => floor + (quarter * (100 - floor)) / 4);
  const every = Math.ceil(steps.length / MOST_LABELS);
  const segment = (from, to) => h("line.curve", { x1: x(from), y1: y(from.accuracy), x2: x(to), y2: y(to.accuracy) });
  const dot = (step) =>
    h(
      "circle",
      { cx: x(step), cy: y(step.accuracy), r: 4.5 },
      h("title", `Update ${step.number}: ${accuracyText(step.accuracy)}`),
    );
  return h(
    "svg",
    { role: "img", "aria-label": "Accuracy after each update. The table below has the same figures." },
    levels.map((level) => [
      h("line.grid", { x1: 0, x2: "100%", y1: y(level), y2: y(level) }),
      h("text", { x: -10, y: y(level), dy: 4, "text-anchor": "end" }, `${level}%`),
    ]),
    steps
      .filter((step) => step.number % every === 0)
      .map((step) => h("text", { x: x(step), y: "100%", dy: 22, "text-anchor": "middle" }, String(step.number))),
    judged.slice(1).map((step, before) => segment(judged[before], step)),
    (judged.length <= MOST_DOTS ? judged : judged.slice(-1)).map(dot),
  );
}

function table(steps) {
  const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const cells = (tag, texts) =>
    h(
      "tr",
      texts.map((text) => h(tag, String(text))),
    );
  const row = (step) =>
    cells("td", [
      step.number,
      ACTIONS[step.action] ?? step.action,
      when(step.time),
      step.classes,
      step.clips,
      accuracyText(step.accuracy),
    ]);
  return h(
    "table",
    h("thead", cells("th", ["#", "Change", "When", "Classes", "Clips", "Accuracy"])),
    h("tbody", steps.map(row).reverse()),
  );
}

export function historyView() {
  const steps = model.steps.map((step, index) => ({ ...step, number: index + 1 }));
  const top = heading("History", "The model’s accuracy after each update, as a mean over its classes.");
  if (!steps.length)
    return [top, emptyState("No update is on record", "This model’s next update is the first to show here.")];
  const now =
    model.accuracy === null
      ? h("p.muted", "The accuracy is not known now. Measuring it takes about two separate recordings of each class.")
      : [h("p.figure", accuracyText(model.accuracy)), h("p.muted", `Measured on ${model.basis}.`)];
  return [
    top,
    h("section.sheet", now, steps.some((step) => step.accuracy !== null) && chart(steps)),
    h("section.sheet", table(steps)),
  ];
}
