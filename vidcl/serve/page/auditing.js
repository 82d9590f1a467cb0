// The learnt clips whose labels may be wrong.

import { get } from "./api.js";
import { emptyState, fill, h, heading, percent, progressBar, quoted, shortName } from "./dom.js";
import { relabel } from "./editing.js";
import { model, news } from "./model.js";
import { storedPlayer } from "./player.js";
import { Queue, verdict } from "./queue.js";

const ROUND = 24; // clips
const MOST = 1000; // that the server lists at once
const queue = new Queue("Relabel", submit);
const body = h("div");
const confirmed = new Map(); // the labels that the user has settled in this tab, by the clips' ids
let version = null; // of the model whose clips are on show

function itemOf(finding) {
  const { label, suggested, copy_of: copy } = finding;
  const isContradicted = copy && copy.label !== label;
  const guess = suggested === label ? copy.label : suggested;
  const reason = isContradicted
    ? `a near copy of it is labelled ${quoted(copy.label)}`
    : `the other clips make that ${percent(finding.score)} likely to be wrong`;
  const twin =
    copy && h("figure", storedPlayer(copy), h("figcaption", h("strong", copy.label), h("span", shortName(copy))));
  return {
    id: finding.id,
    name: shortName(finding),
    thumbnail: storedPlayer(finding),
    player: storedPlayer(finding, "large"),
    verdict: verdict("unknown", `${guess}?`, `It is labelled ${quoted(label)}, but ${reason}.`),
    more: copy && [h("h3", "Its near copy"), h("div.neighbours", twin)],
    scores: new Map(),
    guess,
    current: label,
    note: `${label}?`,
  };
}

async function ask() {
  for (const item of queue.items) if (item.label === item.current) confirmed.set(item.id, item.label);
  const own = (version = model.version);
  queue.reset([]);
  fill(body, emptyState("Checking every label…", progressBar()));
  try {
    const findings = await get("audit", { count: Math.min(ROUND + confirmed.size, MOST) });
    if (own !== version) return;
    queue.reset(
      findings
        .filter((each) => confirmed.get(each.id) !== each.label)
        .slice(0, ROUND)
        .map(itemOf),
    );
    const clean = emptyState("No label looks wrong", "Each clip was compared with the others, and none stands out.");
    fill(body, queue.items.length ? queue.element : clean);
  } catch (error) {
    version = null;
    fill(body, emptyState("The labels cannot be checked", error.message));
  }
}

async function submit(items) {
  if (!(await relabel(Object.fromEntries(items.map((item) => [item.id, item.label]))))) return;
  for (const item of items) item.current = item.label;
  ask();
}

export function auditView() {
  if (version !== model.version && !queue.labelled.length)
    ask(); // labels that were given are never thrown away
  else queue.draw();
  const next = h("button", { onclick: async () => (await queue.mayDiscard()) && ask() }, "Next round");
  return [heading("To check", "Learnt clips whose labels may be wrong, the likeliest first.", next), body];
}

news.addEventListener("forgot", () => queue.reset([]));
