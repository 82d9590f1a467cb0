// Signing in, moving between the views, and taking dropped files.

import { hasToken, keepToken, session } from "./api.js";
import { auditView } from "./auditing.js";
import { classView, classesView } from "./classes.js";
import { fill, h } from "./dom.js";
import { historyView } from "./history.js";
import { keepUp, model, news, undo } from "./model.js";
import { suggestView } from "./suggesting.js";
import { addFiles, tryView } from "./trying.js";

const POLL_SECONDS = 1.5;
const TABS = { classes: "Classes", try: "Try a clip", suggest: "To label", audit: "To check", history: "History" };
const VIEWS = {
  classes: classesView,
  class: classView,
  try: tryView,
  suggest: suggestView,
  audit: auditView,
  history: historyView,
};
const [view, tabs, undoButton, banner, dropHint] = ["view", "tabs", "undo", "banner", "drop-hint"].map((id) =>
  document.getElementById(id),
);
const isReady = () => hasToken() && model.version !== null;

function draw() {
  if (!isReady()) return;
  const name = Object.keys(VIEWS).find((each) => location.hash === `#/${each}`) ?? "classes";
  const tab = name === "class" ? "classes" : name;
  document.title = `${TABS[tab]} · vidcl`;
  fill(document.getElementById("model-name"), model.name);
  fill(
    tabs,
    Object.entries(TABS).map(([own, title]) =>
      h("a", { href: `#/${own}`, "aria-current": own === tab && "page" }, title),
    ),
  );
  tabs.hidden = undoButton.hidden = false;
  undoButton.disabled = !model.undoable;
  undoButton.title = model.undoable ? "Take back the last change" : "There is no change to take back";
  fill(view, VIEWS[name]());
}

function askForToken(wasRefused) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value);
  };
  const form = h(
    "form.sheet.sign-in",
    { onsubmit },
    h("h1", "This page needs the server’s token"),
    h(
      "p.muted",
      "Open the link that ",
      h("code", "vidcl serve"),
      " printed when it started. Or paste the token here: the same message says where it is kept.",
    ),
    h("label", "Token", input),
    wasRefused && h("p.problem", { role: "alert" }, "The server does not take that token."),
    h("button.primary", "Open"),
  );
  tabs.hidden = undoButton.hidden = banner.hidden = true;
  fill(view, form);
  input.focus();
}

async function poll() {
  if (!hasToken()) return;
  try {
    await keepUp();
    banner.hidden = true;
  } catch (error) {
    fill(banner, `${error.message} Trying again…`).hidden = !hasToken();
  }
}

async function signIn(token) {
  keepToken(token);
  await poll();
  draw();
}

/** The printed link has the token after the `#`, which a browser never sends. It leaves the address bar at once. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  history.replaceState(null, "", "#/classes");
  signIn(token);
  return true;
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // or the browser would leave the page to play the file
  const canTake = isReady() && !document.querySelector("dialog");
  dropHint.hidden = !(canTake && event.type === "dragover");
  if (canTake && event.type === "drop" && event.dataTransfer.files.length) addFiles([...event.dataTransfer.files]);
}

addEventListener("dragover", onDrag);
addEventListener("drop", onDrag);
dropHint.addEventListener("dragleave", onDrag);
addEventListener("hashchange", () => {
  if (takeTokenFromLink()) return;
  draw();
  scrollTo(0, 0);
  view.focus({ preventScroll: true });
});
undoButton.addEventListener("click", undo);
news.addEventListener("changed", draw);
news.addEventListener("forgot", () => document.querySelector("dialog:not(.working)")?.close());
session.addEventListener("refused", () => askForToken(true));

if (!takeTokenFromLink() && !hasToken()) askForToken(false);
(async function keepPolling() {
  if (!document.hidden || model.version === null) await poll();
  setTimeout(keepPolling, 1000 * POLL_SECONDS);
})();
