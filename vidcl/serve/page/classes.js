// The classes with their exemplars, and the clips of one class.

import { get } from "./api.js";
import { counted, emptyState, fill, h, heading, percent, quoted, shortName } from "./dom.js";
import { forget, moveClips, newClass, renameClass } from "./editing.js";
import { classNames, folded, model } from "./model.js";
import { storedPlayer } from "./player.js";

const FILTER_FROM = 12; // classes
const CLIPS_A_PAGE = 60;
const WEAK_RECALL = 0.7;
let opened = null; // a class's name. It stays out of the address, and so out of the browser's history.

function openClass(name) {
  opened = name;
  location.hash = "#/class";
}

function facts({ clips, recall }) {
  const share = recall !== null && h(recall < WEAK_RECALL ? "span.weak" : "span", `${percent(recall)} recognised`);
  return [clips ? counted(clips, "clip") : "known by its name alone", share && [" · ", share]];
}

function card(each) {
  const blank = h("div.blank", each.clips ? "No pictures are kept" : "No clips yet");
  return h(
    "button.card",
    { onclick: () => openClass(each.name) },
    h("div.mosaic", each.exemplars.length ? each.exemplars.map((clip) => storedPlayer(clip)) : blank),
    h("div.about", h("h2", { title: each.name }, each.name), h("p.muted", facts(each))),
  );
}

export function classesView() {
  const grid = h("div.cards", model.classes.map(card));
  const oninput = ({ target }) =>
    fill(grid, model.classes.filter((each) => folded(each.name).includes(folded(target.value))).map(card));
  const clips = model.classes.reduce((sum, each) => sum + each.clips, 0);
  const summary = `${counted(model.classes.length, "class", "classes")} from ${counted(clips, "clip")}.`;
  return [
    heading(
      "Classes",
      `${summary} Drop a clip anywhere on this page to try it.`,
      model.classes.length > FILTER_FROM && h("input", { type: "search", placeholder: "Find a class", oninput }),
      h("button.primary", { onclick: newClass }, "New class"),
    ),
    grid,
  ];
}

function clipGrid(clips) {
  const [chosen, grid, bar] = [new Set(), h("div.clips"), h("div.bar", { hidden: true })];
  const more = h("button.more", { onclick: showMore }, "Show more");

  function choose(clip, isChosen) {
    if (isChosen) chosen.add(clip.id);
    else chosen.delete(clip.id);
    const [ids, count] = [[...chosen], counted(chosen.size, "clip")];
    bar.hidden = !chosen.size;
    fill(
      bar,
      h("span", `${count} chosen`),
      h("button", { onclick: () => moveClips(ids) }, "Move to…"),
      h("button.risky", { onclick: () => forget(`Forget ${count}?`, { clips: ids }) }, "Forget…"),
    );
  }

  function showMore() {
    for (const clip of clips.slice(grid.children.length, grid.children.length + CLIPS_A_PAGE)) {
      const box = h("input", { type: "checkbox", onchange: () => choose(clip, box.checked) });
      grid.append(h("label.clip", { title: clip.path }, storedPlayer(clip), box, h("span", shortName(clip))));
    }
    more.hidden = grid.children.length === clips.length;
  }

  showMore();
  return [grid, more, bar];
}

export function classView() {
  if (!classNames().includes(opened)) {
    opened = null;
    location.replace("#/classes");
    return [];
  }
  const [name, body] = [opened, h("div")];
  const none = () => emptyState("No clips yet", "Drop a clip on this page and give it this class. Even one helps.");
  get("clips", { label: name }).then(
    (clips) => fill(body, clips.length ? clipGrid(clips) : none()),
    (error) => fill(body, emptyState("The clips cannot be listed", error.message)),
  );
  const rename = async () => {
    const renamed = await renameClass(name);
    if (renamed) openClass(renamed);
  };
  return [
    h("a.back", { href: "#/classes" }, "‹ All classes"),
    heading(
      name,
      [facts(model.classes.find((each) => each.name === name)), ". Choose clips to move or forget them."],
      h("button", { onclick: rename }, "Rename…"),
      h(
        "button.risky",
        { onclick: () => forget(`Forget the class ${quoted(name)}?`, { classes: [name] }) },
        "Forget class…",
      ),
    ),
    body,
  ];
}
