// New class, rename, move and forget: each asks, and then changes the model.

import { post } from "./api.js";
import { askName, confirm, notify } from "./dialogs.js";
import { counted, h, quoted, shortName } from "./dom.js";
import { change, classNames, existingClass, learnt, model } from "./model.js";
import { storedPlayer } from "./player.js";
import { addFiles } from "./trying.js";

const SHOWN_BEFORE_FORGETTING = 8;
const TRACE = "The model’s trained weights still carry a trace of these clips. “vidcl upgrade” removes it.";

export async function newClass() {
  const files = h("input", { type: "file", multiple: true, required: !model.reads_names });
  const usual = model.reads_names
    ? "Name it in plain English. Without clips, the model goes by the name alone."
    : "A few clips from different recordings are enough to start.";
  const name = await askName("New class", "Continue", {
    more: h("label", model.reads_names ? "Clips of it, if you have some" : "Clips of it", files),
    remark: (typed) =>
      existingClass(typed) ? `There is a class ${quoted(existingClass(typed))}. The clips join it.` : usual,
  });
  if (name === null) return;
  if (files.files.length) addFiles([...files.files], existingClass(name) ?? name);
  else await change("Learning", async () => learnt(await post("classes", { name })));
}

/** Resolves to the class's new name, or to null. */
export async function renameClass(old) {
  const target = (typed) => (existingClass(typed) === old ? undefined : existingClass(typed));
  const name = await askName(`Rename ${quoted(old)}`, "Rename", {
    value: old,
    choices: classNames().filter((each) => each !== old),
    remark: (typed) =>
      target(typed) ? `This merges it into ${quoted(target(typed))}.` : "To merge two classes, give the other’s name.",
  });
  if (name === null || name === old) return null;
  const title = target(name) ? `Merged into ${quoted(target(name))}` : `Renamed to ${quoted(name)}`;
  const isDone = await change("Renaming", async () => (await post("rename", { old, new: name })) && { title });
  return isDone ? existingClass(name) : null;
}

/** `labels` has the new class of each clip, by its id. */
export function relabel(labels) {
  return change("Relabelling", async () => {
    const edits = await post("relabel", { labels });
    const emptied = edits.flatMap((edit) => edit.removed_classes);
    return {
      title: `Relabelled ${counted(Object.keys(labels).length, "clip")}`,
      lines: [...emptied.map((name) => `${quoted(name)} has no clips left, and is gone.`), edits[0].trace && TRACE],
    };
  });
}

export async function moveClips(ids) {
  const name = await askName(`Move ${counted(ids.length, "clip")}`, "Move", {
    choices: classNames(),
    remark: (typed) =>
      typed.trim() && !existingClass(typed) ? "This makes a new class." : "Choose a class, or type a new one.",
  });
  if (name !== null) await relabel(Object.fromEntries(ids.map((id) => [id, name])));
}

function whatWouldGo({ clips, removed_classes: classes, trace }) {
  const shown = clips.slice(0, SHOWN_BEFORE_FORGETTING);
  const [rest, steps] = [clips.length - shown.length, model.undoable];
  return [
    h(
      "div.doomed",
      shown.map((clip) => h("figure", storedPlayer(clip), h("figcaption", { title: clip.path }, shortName(clip)))),
    ),
    rest > 0 && h("p.muted", `and ${counted(rest, "more clip")}`),
    h(
      "ul",
      clips.length > 0 && h("li", `The model loses ${counted(clips.length, "clip")}, with pictures and features.`),
      classes.length > 0 && h("li", `It no longer knows ${classes.map(quoted).join(", ")}.`),
      steps > 0 && h("li", `Its history is erased, with the ${counted(steps, "step")} that you can undo now.`),
      trace && h("li", TRACE),
    ),
    h("p", h("strong", "This cannot be undone."), " Your own files are not touched."),
  ];
}

/** `wanted` has `classes` or `clips`. The server first says what would go, and later removes exactly that. */
export async function forget(title, wanted) {
  const plan = await post("forget", wanted).catch((error) => {
    notify({ title: "This cannot be forgotten", lines: [error.message], isError: true });
  });
  if (!plan || !(await confirm(title, whatWouldGo(plan.edit), "Forget for good", { isDangerous: true }))) return;
  await change("Forgetting", async () => {
    const { edit } = await post("forget", { ...wanted, version: plan.version });
    return { title: edit.clips.length ? `Forgot ${counted(edit.clips.length, "clip")}` : "Forgot the class" };
  });
}
