// The counts along the word: a few named ones, or else those inside the lines, and the chosen one.
const MOST_SERIES = 6;
const counts = rows.filter((row) => row.isCount);
const named = counts.filter((row) => row.line === null);
const usual = (named.length ? named : counts).slice(0, MOST_SERIES);
const colour = (row) => (usual.includes(row) ? `var(--series-${usual.indexOf(row)})` : "var(--ink)");
const plotted = () => [...new Set([...usual, ...counts.filter((row) => row === state.chosen)])];

function seriesOf(row) {
  return (row.series ??= data.texts[row.values].map((text) => {
    const [numerator, denominator = 1] = text.split("/");
    return Math.max(-1e300, Math.min(1e300, numerator / denominator));
  }));
}

function drawPlot() {
  const plot = byId("plot");
  const shown = plotted();
  const all = shown.flatMap(seriesOf);
  const low = all.reduce((a, b) => Math.min(a, b), 0);
  const high = all.reduce((a, b) => Math.max(a, b), low + 1);
  const ticks = [...new Set([low, high, ...(Math.min(-low, high) > (high - low) / 10 ? [0] : [])])];
  const [left, right, top, bottom] = [16 + 7.5 * Math.max(...ticks.map((x) => short(x).length)), plot.clientWidth - 18, 10, 165];
  const x = (column) => left + ((right - left) * column) / (columns - 1);
  const y = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
  plot.setAttribute("viewBox", `0 0 ${plot.clientWidth} 200`);
  plot.replaceChildren(
    ...ticks.flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value)),
    ]),
    ...[...new Set([0, columns >> 1, columns - 1])].map((k) => shape("text", { x: x(k), y: bottom + 16, "text-anchor": "middle" }, positionOf(k))),
    shape("text", { x: (left + right) / 2, y: bottom + 31, "text-anchor": "middle" }, "position"),
    shape("line", { class: "cursor", x1: x(state.cursor), x2: x(state.cursor), y1: top, y2: bottom }),
    ...shown.map((row) => shape("polyline", {
      class: row === state.chosen ? "chosen" : "",
      stroke: colour(row),
      points: seriesOf(row).map((value, k) => `${x(k)},${y(value)}`).join(" "),
    })),
  );
  // A finger that moves is scrolling the page, so only a tap or a mouse moves the position.
  plot.onclick = (event) => moveTo(((event.clientX - plot.getBoundingClientRect().left - left) / (right - left)) * (columns - 1));
  plot.onpointermove = (event) => { if (event.pointerType === "mouse" && event.buttons) plot.onclick(event); };
}

// The saved picture has no style sheet, so it takes its colours and its legend with it.
function asFigure() {
  const plot = byId("plot");
  const copy = plot.cloneNode(true);
  [...plot.children].forEach((part, k) => {
    const style = getComputedStyle(part);
    for (const name of ["fill", "stroke", "stroke-width", "font-size"]) copy.children[k].setAttribute(name, style.getPropertyValue(name));
  });
  const lines = [...copy.querySelectorAll("polyline")];
  copy.append(...plotted().map((row, k) => shape("text", { x: 8, y: 215 + 17 * k, fill: lines[k].getAttribute("stroke"), "font-size": 12 }, `━ ${row.name}`)));
  const style = `background: ${getComputedStyle(byId("counts")).backgroundColor}; font-family: sans-serif`;
  return new XMLSerializer().serializeToString(fill(copy, { viewBox: `0 0 ${plot.clientWidth} ${210 + 17 * lines.length}`, style }, []));
}

// The apostrophe keeps a spreadsheet from reading a name or a symbol as a formula.
function asNumbers() {
  const cell = (text) => `"${text.replace(/^(?=['\s]*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const heading = ["length", "symbol", ...plotted().map((row) => cell(row.name))];
  const lines = data.symbols.map((symbol, k) => [k, cell(symbol), ...plotted().map((row) => seriesOf(row)[k])]);
  return [heading, ...lines].map((line) => `${line}\n`).join("");
}

for (const [id, type, text] of [["as-figure", "image/svg+xml", asFigure], ["as-numbers", "text/csv", asNumbers]]) {
  byId(id).onclick = () => { byId(id).href = `data:${type};charset=utf-8,${encodeURIComponent(text())}`; };
}

byId("counts").hidden = !counts.length || columns < 2;
if (!byId("counts").hidden) {
  byId("legend").append(...usual.map((row) => {
    const value = element("span", {});
    watch(["cursor"], () => value.replaceChildren(data.texts[row.values][state.cursor]));
    return chooser(row, element("span", { "aria-hidden": true, style: `color: ${colour(row)}` }, "━ "), `${row.name} = `, value);
  }));
  watch(["chosen", "cursor", "width"], drawPlot);
}
