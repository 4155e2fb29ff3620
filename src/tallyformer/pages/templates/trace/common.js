"use strict";
// Users' text reaches the page only through append() and attributes, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const bytes = (packed) => Uint8Array.from(atob(packed), (c) => c.charCodeAt(0));
const numbers = data.numbers.map((packed) => new Float32Array(bytes(packed).buffer));
const { rows, parts } = data;
const columns = data.symbols.length;

// Column 0 is the empty prefix, so position i is column i + 1.
const state = {
  chosen: null,
  layer: data.layers.length - 1,
  cursor: data.opening,
  subformulas: rows.length <= 24,
};

// A view is drawn again when a field of the state that it names has changed.
const views = [];
const watch = (fields, draw) => views.push({ fields, draw });

function update(change) {
  const changed = Object.keys(change).filter((field) => state[field] !== change[field]);
  Object.assign(state, change);
  for (const { fields, draw } of views) if (fields.some((field) => changed.includes(field))) draw();
}

const moveTo = (column) => update({ cursor: Math.max(0, Math.min(columns - 1, Math.round(column))) });
const choose = (row) => update({ chosen: row, layer: row.place?.layer ?? state.layer });

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) => (
  fill(document.createElementNS(byId("plot").namespaceURI, tag), attributes, children));
const link = (text, onclick) => element("button", { class: "link", onclick }, text);
const code = (text) => element("code", {}, text);
const unseen = (text) => element("span", { class: "unseen" }, text);

// Such a button is made once and kept, so that it keeps the focus.
function chooser(row, ...children) {
  const button = element("button", { "data-name": row.name, onclick: () => choose(row) }, ...children);
  watch(["chosen"], () => button.setAttribute("aria-pressed", row === state.chosen));
  return button;
}

function listed(items, most = 24) {
  const more = items.length > most ? [`${items.length - most} more`] : [];
  return [...items.slice(0, most), ...more].flatMap((item, k) => (k ? [", ", item] : [item]));
}

const range = (start, stop) => Array.from({ length: Math.max(0, stop - start) }, (_, k) => start + k);
const positionOf = (column) => (column ? String(column - 1) : "ε");
const placeName = (column) => (column ? `position ${column - 1}` : "the start");

function short(x, digits = 3) {
  if (Math.abs(x) >= 100 && Math.abs(x) < 1e7) return String(Math.round(x));
  if (x === 0 || (Math.abs(x) >= 1e-2 && Math.abs(x) < 100)) return String(Number(x.toPrecision(digits)));
  return x.toExponential(1).replace("e+", "e");
}

function tint(x) {
  const strength = x === 0 ? 0 : 10 + 30 * Math.min(1, Math.abs(x));
  return `color-mix(in srgb, var(${x < 0 ? "--minus" : "--plus"}) ${strength}%, transparent)`;
}
