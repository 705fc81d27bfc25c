// Builds the page from nodes. Strings only ever become text, so a name can hold any character.

export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export const link = (...segments) => "#/" + segments.map(encodeURIComponent).join("/");
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const hint = (...children) => h("p", { class: "hint" }, children);
export const problem = (error) => h("p", { class: "problem", role: "alert" }, error.message);
export const field = (label, control) => h("label", {}, h("span", {}, label), control);
export const words = (name) => name.replaceAll("_", " ");
export const when = (time) => new Date(time).toLocaleString();

const TONES = {
  good: ["accepted", "found", "present", "ready", "succeeded"],
  bad: ["rejected", "failed", "absent", "no_data"],
  doubt: ["ambiguous", "displaced", "unseen", "no_match", "no_pick", "timed_out"],
};

export function badge(word) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(word));
  return h("span", { class: `badge ${tone ?? ""}` }, word);
}

export function select(name, options, blank) {
  const choices = options.map((option) => h("option", { value: option }, option));
  return h("select", { name }, blank && h("option", { value: "" }, blank), choices);
}

export const row = (cells) =>
  h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );

export function table(titles, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title) => h("th", {}, title)),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, head, h("tbody", {}, rows.map(row))));
}

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return h(
    "dl",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, plain(value))]),
  );
}

// Any JSON value in short form. Nodes pass through.
export function plain(value) {
  if (value instanceof Node) return value;
  if (typeof value === "number") return String(Math.abs(value) >= 100 ? Math.round(value) : +value.toPrecision(3));
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (value === null || typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([name, item]) => `${name} ${plain(item)}`)
    .join(", ");
}

// A file input that fills its box, so that the browser itself takes what is dropped there.
export function dropZone(name, prompt, multiple = false) {
  const chosen = h("strong", {}, prompt);
  const onchange = ({ target }) =>
    (chosen.textContent = [...target.files].map((file) => file.name).join(", ") || prompt);
  const input = h("input", { type: "file", name, multiple, required: true, onchange });
  return h("label", { class: "drop" }, input, chosen, h("span", {}, "Drop here, or click to choose"));
}

// A form whose `send(fields, setProgress)` runs once at a time, with its progress or its error shown below.
export function form(label, send, ...children) {
  const button = h("button", { type: "submit" }, label);
  const status = h("div", { class: "status" });
  async function onsubmit(event) {
    event.preventDefault();
    const given = [...new FormData(event.target)].filter(([, value]) => (value.name ?? value) !== "");
    const bar = h("progress", { max: 1 });
    button.disabled = true;
    status.replaceChildren(bar);
    try {
      await send(given, (share) => share && (bar.value = share));
      status.replaceChildren();
    } catch (error) {
      status.replaceChildren(problem(error));
    }
    button.disabled = false;
  }
  return h("form", { onsubmit }, children, button, status);
}

// Stands in the page until `content` resolves to a node, or to the reason why it could not.
export function later(content) {
  const slot = h("div", {}, h("progress"));
  content.then(
    (node) => slot.replaceChildren(node),
    (error) => slot.replaceChildren(problem(error)),
  );
  return slot;
}
