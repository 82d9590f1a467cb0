// Questions, notices, and the sign that work is under way.

import { fill, h, progressBar } from "./dom.js";

const NOTICE_SECONDS = 6;

function open(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to whether the user agreed. A dangerous question starts on Cancel, so a stray Enter does no harm. */
export function confirm(title, body, verb, { isDangerous = false } = {}) {
  const cancel = h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, "Cancel");
  const agree = h(isDangerous ? "button.danger" : "button.primary", { autofocus: !isDangerous }, verb);
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const form = h("form", { onsubmit }, h("h2", title), body, h("div.actions", cancel, agree));
  const dialog = open(h("dialog", { "aria-label": title }, form));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

/** Ask for a class's name. `remark(name)` says what it would do. Resolves to null if the user cancels. */
export async function askName(title, verb, { value = "", choices = [], remark = () => "", more } = {}) {
  const note = h("p.muted.remark", remark(value));
  const oninput = () => fill(note, remark(input.value));
  const rules = { required: true, maxlength: 200, pattern: ".*\\S.*", autocomplete: "off" };
  const input = h("input", { value, list: "choices", autofocus: true, oninput, ...rules });
  const list = h(
    "datalist",
    { id: "choices" },
    choices.map((name) => h("option", { value: name })),
  );
  const answer = confirm(title, [h("label", "Name of the class", input), list, more, note], verb);
  input.select();
  return (await answer) ? input.value.trim() : null;
}

/** Holds the page while a change is saved. */
export function working(title) {
  const bar = h("div", progressBar());
  const oncancel = (event) => event.preventDefault();
  const dialog = open(h("dialog.working", { oncancel, "aria-label": title }, h("h2", `${title}…`), bar));
  return { show: (progress) => fill(bar, progressBar(progress)), close: () => dialog.close() };
}

/** A notice stays for as long as it takes to read. An error stays until it is closed. */
export function notify({ title, lines = [], isError = false }) {
  const shown = lines.filter(Boolean);
  const close = h("button.close", { "aria-label": "Close", onclick: () => notice.remove() }, "×");
  const notice = h(
    isError ? "div.notice.error" : "div.notice",
    close,
    h("strong", title),
    shown.map((line) => h("p", line)),
  );
  fill(document.getElementById("notices"), notice);
  if (!isError) setTimeout(() => notice.remove(), 1000 * NOTICE_SECONDS + 50 * shown.join("").length);
}
