// Building elements. Text is only ever added as text, so no name of a class or a file can become markup.

const SVG_TAGS = new Set(["svg", "line", "circle", "text", "title"]);

/** `h("p.note", {title: "..."}, "text", child)`. Attributes that start with `on` are listeners. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/** Replace an element's children. `false`, `null` and empty text are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quoted = (name) => `“${name}”`;

/** A clip's file name, and for a segment its times. */
export function shortName({ path, start, end }) {
  const name = path.split(/[\\/]/).pop();
  return start == null ? name : `${name}, ${start.toFixed(1)}–${end?.toFixed(1) ?? "end"} s`;
}

export function heading(title, explanation, ...actions) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", explanation)), h("div.actions", actions));
}

export function emptyState(title, ...explanation) {
  return h(
    "div.empty",
    h("h2", title),
    explanation.map((part) => (part instanceof Node ? part : h("p.muted", part))),
  );
}

/** A bar for `{title, done, total}`, or without them one that only shows that work goes on. */
export function progressBar(progress) {
  return h("progress", progress ? { value: progress.done, max: progress.total } : {});
}
