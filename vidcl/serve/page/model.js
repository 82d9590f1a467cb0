// What the page knows of the model, and the one way in which it changes it.

import { get, post } from "./api.js";
import { confirm, notify, working } from "./dialogs.js";
import { counted, h, quoted } from "./dom.js";

export const model = { version: null };
// "changed" follows every new version. "forgot" comes first if clips were forgotten: drop whatever shows them.
export const news = new EventTarget();
export const ACTIONS = {
  learn: "Learnt",
  relabel: "Relabelled",
  rename: "Renamed",
  forget: "Forgot",
  upgrade: "Upgraded",
};

let latestRequest = 0;
let changing = null; // the dialog of the change that is under way

export const classNames = () => model.classes.map((each) => each.name);

/** As in the model, letter case and stray spaces do not make another class. */
export const folded = (name) => name.normalize().trim().replace(/\s+/g, " ").toLowerCase();
export const existingClass = (name) => classNames().find((each) => folded(each) === folded(name));

async function refresh() {
  const own = ++latestRequest;
  const overview = await get("overview");
  if (own !== latestRequest || overview.version === model.version) return;
  const forgot = model.version !== null && overview.erasures !== model.erasures;
  Object.assign(model, overview);
  if (forgot) news.dispatchEvent(new Event("forgot"));
  news.dispatchEvent(new Event("changed"));
}

/** Notice what other tabs and the command line have done. */
export async function keepUp() {
  const status = await get("status");
  if (changing) changing.show(status.progress);
  else if (status.version !== model.version) await refresh();
}

/** Run `work`, which sends a change and returns what to tell the user. The result is whether it succeeded. */
export async function change(title, work) {
  if (changing) return false;
  changing = working(title);
  let told, failure;
  try {
    told = await work();
  } catch (error) {
    failure = error;
  }
  await refresh().catch(() => {}); // the banner reports a server that has gone
  changing.close();
  changing = null;
  if (failure) notify({ title: "That did not work", lines: [failure.message], isError: true });
  else notify(told);
  return !failure;
}

/** What to tell the user after one or more calls of `learn`. */
export function learnt(...updates) {
  const clips = updates.reduce((sum, update) => sum + update.clips, 0);
  const fresh = updates.flatMap((update) => update.new_classes).map(quoted);
  const repeated = updates.reduce((sum, update) => sum + update.repeated, 0);
  const dropped = updates.flatMap((update) => Object.entries(update.dropped));
  return {
    title: clips ? `Learnt ${counted(clips, "clip")}` : fresh.length ? "Learnt a name" : "Nothing new to learn",
    lines: [
      fresh.length > 0 && `New ${fresh.length > 1 ? "classes" : "class"}: ${fresh.join(", ")}.`,
      repeated > 0 && `The model had ${counted(repeated, "clip")} already.`,
      ...updates
        .flatMap((update) => Object.entries(update.skipped))
        .map(([name, cause]) => `Skipped ${name}: ${cause}.`),
      ...dropped.map(([name, count]) => `The memory is full, so ${counted(count, "clip")} of ${quoted(name)} went.`),
      ...updates.at(-1).advice,
    ],
  };
}

export async function undo() {
  const { version, steps } = model;
  const [before, last] = [steps.at(-2), steps.at(-1)];
  const size = (step) => `${counted(step.classes, "class", "classes")} and ${counted(step.clips, "clip")}`;
  const text = last ? `The last change (${last.action}) left the model with ${size(last)}. ` : "";
  const body = h("p", text, before && `Before it, there were ${size(before)}. `, "There is no redo.");
  if (!(await confirm("Undo the last change?", body, "Undo"))) return;
  await change("Undoing", async () => {
    await post("undo", { version });
    return { title: "The last change is undone" };
  });
}
