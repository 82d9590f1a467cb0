// Dropped clips: what the model makes of each, and teaching them to it. The files stay in this tab until then.

import { upload } from "./api.js";
import { counted, fill, h, heading, percent, quoted } from "./dom.js";
import { change, learnt, model, news } from "./model.js";
import { player, storedPlayer } from "./player.js";
import { Queue, verdict } from "./queue.js";

const FORM_BYTES = 2000; // what a form adds to each file, at most
const THUMBNAIL_WIDTH = 176; // pixels
const queue = new Queue("Learn", learn);
const view = h("div");
let isLooking = false;

const players = (load, name) => ({ player: player(load, name), thumbnail: player(load, name, THUMBNAIL_WIDTH) });

function judged(seen) {
  if (seen.unknown) {
    return verdict(
      "unknown",
      "Unknown",
      `It is like nothing that the model has learnt. The nearest class is ${quoted(seen.label)}.`,
    );
  }
  const caveat = seen.unknown === undefined ? " It has seen too little held-out data to tell unknown clips." : "";
  return verdict("known", seen.label, `The model is ${percent(seen.score)} sure.${caveat}`);
}

function neighbours({ nearest }) {
  const figure = (clip) =>
    h(
      "figure",
      { title: clip.path },
      storedPlayer(clip),
      h("figcaption", h("strong", clip.label), h("span", `distance ${clip.distance.toFixed(2)}`)),
    );
  return (
    nearest.length > 0 && [h("h3", "The most alike clips that it has learnt"), h("div.neighbours", nearest.map(figure))]
  );
}

async function look(item) {
  const [most, { version }] = [model.limits.upload_bytes, model];
  try {
    if (item.file.size + FORM_BYTES > most)
      throw new Error(`It is larger than the server’s limit of ${most / 1e6} MB.`);
    const seen = await upload("look", [item.file]);
    const isNew = !item.pictures;
    Object.assign(item, {
      isUnusable: false,
      pictures: seen.pictures,
      verdict: judged(seen),
      more: neighbours(seen),
      scores: new Map(seen.top.map(({ label, score }) => [label, score])),
      guess: seen.unknown ? null : seen.label,
      note: seen.unknown ? "unknown" : `${seen.label}?`,
    });
    if (isNew)
      Object.assign(
        item,
        players(() => item.pictures, item.name),
      );
  } catch (error) {
    Object.assign(item, { isUnusable: true, verdict: verdict("failed", "This file cannot be used", error.message) });
    if (!item.pictures)
      Object.assign(
        item,
        players(() => null, item.name),
      );
  }
  item.version = version;
}

/** One at a time, the clip on show first, until every verdict is of the current model. */
async function lookAtAll() {
  if (isLooking) return;
  isLooking = true;
  const next = () =>
    view.isConnected && [queue.item, ...queue.items].find((item) => item && item.version !== model.version);
  for (let item = next(); item; item = next()) {
    await look(item);
    queue.draw();
  }
  isLooking = false;
}

/** The items in as few requests as the server's limits allow. */
function portions(items) {
  const all = [];
  let room = 0;
  for (const item of items) {
    if (item.file.size + FORM_BYTES > room || all.at(-1).length === model.limits.files) {
      all.push([]);
      room = model.limits.upload_bytes;
    }
    all.at(-1).push(item);
    room -= item.file.size + FORM_BYTES;
  }
  return all;
}

function learn(items) {
  return change(`Learning ${counted(items.length, "clip")}`, async () => {
    const updates = [];
    for (const portion of portions(items)) {
      updates.push(
        await upload(
          "learn",
          portion.map((item) => item.file),
          portion.map((item) => item.label),
        ),
      );
      for (const item of portion) item.label = null;
    }
    queue.draw();
    return learnt(...updates);
  });
}

/** What an item shows until the current model has seen it. */
function awaited() {
  const waiting = verdict("waiting", "Looking…", "The model is watching the clip.");
  return { verdict: waiting, scores: new Map(), guess: undefined, more: null, note: "…" };
}

/** Show these files, beside any that have a label and are not learnt yet. With `label`, they all start with it. */
export function addFiles(files, label = null) {
  const [kept, bunch] = [queue.labelled, Symbol()];
  const never = () => new Promise(() => {});
  const added = files.map((file) => ({
    file,
    name: file.name,
    label,
    bunch,
    ...players(never, file.name),
    ...awaited(),
  }));
  queue.reset([...kept, ...added], kept.length);
  location.hash = "#/try";
  draw();
}

function draw() {
  const onchange = ({ target }) => target.files.length && addFiles([...target.files]);
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const choose = (kind, text) => h(kind, { onclick: () => input.click() }, text);
  const { upload_bytes: bytes, clip_seconds: seconds } = model.limits;
  const zone = h(
    "div.empty.zone",
    h("h2", "Drop videos or images here"),
    h(
      "p.muted",
      `Each can be up to ${bytes / 1e6} MB and ${seconds} seconds. Nothing is kept unless you have it learnt.`,
    ),
    choose("button.primary", "Choose files"),
  );
  const explanation = "See what the model makes of a clip. If it is wrong or has no idea, give the right label.";
  const hasItems = queue.items.length > 0;
  fill(
    view,
    heading("Try a clip", explanation, hasItems && choose("button", "Choose other files")),
    input,
    hasItems ? queue.element : zone,
  );
  queue.draw();
  queueMicrotask(lookAtAll); // by then the view is in the page
}

export function tryView() {
  draw();
  return view;
}

news.addEventListener("changed", () => queue.items.forEach((item) => Object.assign(item, awaited())));
news.addEventListener("forgot", () => queue.reset(queue.labelled));
