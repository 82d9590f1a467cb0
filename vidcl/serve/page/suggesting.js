// The clips of the pool whose labels would teach the model most.

import { get, post } from "./api.js";
import { counted, emptyState, fill, h, heading, percent, progressBar, quoted } from "./dom.js";
import { change, learnt, model, news } from "./model.js";
import { poolPlayer } from "./player.js";
import { Queue, verdict } from "./queue.js";

const ROUND = 12; // clips
const MOST = 1000; // that the server suggests at once
const queue = new Queue("Learn", learn);
const body = h("div");
const passedOver = new Set(); // the ids of clips that the user saw and left without a label
let version = null; // of the model that chose the clips on show
let isAsking = false;

function judged({ label, score, unknown, cluster, cluster_size: size }) {
  if (!unknown) return verdict("known", `${label}?`, `The model’s best guess. It is ${percent(score)} sure.`);
  const likeness = cluster
    ? `The pool has ${size} clips like it, which may be a new class.`
    : "It is like nothing that the model has learnt.";
  return verdict("unknown", "Unknown", `${likeness} The nearest class is ${quoted(label)}.`);
}

function itemOf(clip) {
  return {
    id: clip.id,
    name: clip.path,
    thumbnail: poolPlayer(clip),
    player: poolPlayer(clip, "large"),
    verdict: judged(clip),
    scores: new Map([[clip.label, clip.score]]),
    guess: clip.unknown ? null : clip.label,
    note: clip.unknown ? "unknown" : `${clip.label}?`,
    bunch: clip.cluster,
  };
}

function showProgress(progress) {
  const count = progress && `${progress.done} of ${counted(progress.total, "clip")}. `;
  const explanation = [count, "The first time takes longest. You can use the other views meanwhile."];
  fill(body, emptyState("Going through the pool…", progressBar(progress), explanation));
}

function showQueue() {
  const again = h("button", { onclick: () => startOver() }, "Look again");
  const passed = passedOver.size ? `You passed over ${counted(passedOver.size, "clip")}, and the` : "The";
  fill(
    body,
    queue.items.length
      ? queue.element
      : emptyState("Nothing is left to label", `${passed} pool has no other new clips.`, again),
  );
  queue.draw();
}

async function ask() {
  if (isAsking) return;
  isAsking = true;
  queue.reset([]);
  try {
    let reply = {};
    while (!reply.suggestions) {
      showProgress(reply.progress);
      version = model.version;
      reply = await get("suggestions", { count: Math.min(ROUND + passedOver.size, MOST) });
    }
    queue.reset(
      reply.suggestions
        .filter((clip) => !passedOver.has(clip.id))
        .slice(0, ROUND)
        .map(itemOf),
    );
    showQueue();
  } catch (error) {
    version = null;
    fill(body, emptyState("No clips can be suggested", error.message, h("button", { onclick: ask }, "Try again")));
  }
  isAsking = false;
}

function startOver() {
  passedOver.clear();
  ask();
}

function passOver(items) {
  for (const item of items) if (!item.label) passedOver.add(item.id);
}

async function nextRound() {
  if (!(await queue.mayDiscard())) return;
  passOver(queue.items);
  ask();
}

async function learn(items) {
  const isDone = await change(`Learning ${counted(items.length, "clip")}`, async () =>
    learnt(await post("pool/learn", { labels: Object.fromEntries(items.map((item) => [item.id, item.label])) })),
  );
  if (!isDone) return;
  passOver(queue.items.slice(0, queue.position));
  ask();
}

export function suggestView() {
  const explanation = "The clips whose labels would teach the model most. It chooses again after each round.";
  if (!model.pool) {
    const advice = "Start the server with a folder of unlabelled clips, and the model picks those worth your time.";
    return [
      heading("To label", explanation),
      emptyState("There is no pool", advice, h("code", "vidcl serve MODEL --pool FOLDER")),
    ];
  }
  if (version !== model.version && !queue.labelled.length)
    ask(); // labels that were given are never thrown away
  else queue.draw();
  return [heading("To label", explanation, h("button", { onclick: nextRound }, "Next round")), body];
}

news.addEventListener("forgot", () => queue.reset(queue.labelled));
