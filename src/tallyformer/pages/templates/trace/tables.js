// The table of values, and that of the residual stream.
const TRUTHS = { T: 1, F: 0, accept: 1, reject: 0 };
const values = new Grid("values");
const stream = new Grid("stream");

// A large set is shown by its size, and opens in a dialog.
function opener(row, text, column) {
  if (!row.sets[0]?.length || !/^\{\d+ (symbols|tokens)/.test(text)) return undefined;
  return () => {
    const [own, said] = row.sets.map((sets) => new Set(data.texts[sets[column]]));
    const without = (all, others) => [...all].filter((name) => !others.has(name));
    const entries = !said ? [["The model", own]]
      : !row.wrong.includes(column) ? [["Program and model", own]]
      : [["Only the program", without(own, said)], ["Only the model", without(said, own)], ["The program", own], ["The model", said]];
    byId("set-title").textContent = `What may follow ${placeName(column)}`;
    byId("set-members").replaceChildren(...entries.flatMap(([who, names]) => (
      [element("dt", {}, who), element("dd", {}, code(`{${[...names].join(" ")}}`))])));
    byId("set").showModal();
  };
}
byId("set-close").onclick = () => byId("set").close();

function linesOf(row) {
  const [own, said] = [row.values, row.model].map((k) => data.texts[k]);
  const label = row.name.length > 90 ? `${row.name.slice(0, 90)}…` : row.name;
  const head = element("div", {}, data.hasProgram ? chooser(row, label) : label);
  head.style.paddingLeft = `${Math.min(row.depth, 4) * 0.6}em`;
  if (data.locatesAll && !said) head.append(element("small", {}, !row.place ? "merged, not stored" : row.place.dimension === null ? "direction not recorded" : "cleared within its block"));
  const className = row.line === null ? "line" : "part";
  const lines = [{ head, className, cell: (k) => ({ text: own[k], value: TRUTHS[own[k]], open: opener(row, own[k], k), mark: !said && row.wrong.includes(k) && "wrong" }) }];
  if (said) {
    const held = numbers[row.activations];
    lines.push({
      head: element("span", {}, unseen(`${row.name}, `), row.isAnswer ? "model's logits" : row.place?.negated ? "model, held negated" : "model"),
      className: "model",
      cell: (k) => ({
        text: said[k],
        open: opener(row, said[k], k),
        small: held && k ? short(held[k - 1], 2) : "",
        mark: row.wrong.includes(k) && "differs from the program",
      }),
    });
  }
  const widest = [...own, ...(said ?? [])].reduce((most, text) => Math.max(most, text.length), 0);
  return { lines, widest: widest + (row.wrong.length ? 2 : 0) };
}

const drawn = new Map(rows.map((row) => [row, linesOf(row)]));

watch(["chosen", "subformulas"], () => {
  const open = state.chosen?.line ?? rows.indexOf(state.chosen);
  const shown = rows.filter((row) => row.line === null || row.line === open || state.subformulas).map((row) => drawn.get(row));
  values.show(shown.flatMap((each) => each.lines), shown.reduce((most, each) => Math.max(most, each.widest), 0));
  for (const [row, { lines }] of drawn) lines[0].row?.classList.toggle("chosen", row === state.chosen);
  if (state.chosen) values.reveal(...drawn.get(state.chosen).lines);
});

watch(["chosen", "layer"], () => {
  const place = state.chosen?.place;
  const lines = data.layers[state.layer].map(({ dimension, label, values: k }) => {
    const isChosen = place?.layer === state.layer && place.dimension === dimension && (dimension !== null || label === state.chosen.name);
    return {
      head: element("span", {}, element("span", { class: "quiet" }, dimension === null ? "along " : `${dimension} `), label),
      className: isChosen ? "chosen" : "",
      cell(column) {
        const value = numbers[k][column - data.skipped];
        return value === undefined ? { text: "" } : { text: short(value), value: Math.abs(value) > 1e6 ? 0 : value };
      },
    };
  });
  stream.show(lines, 7);
  lines.filter((line) => line.className).forEach((line) => stream.reveal(line));
});

for (const grid of [values, stream]) {
  watch(["width"], () => (grid.fit(), grid.draw(false)));
  watch(["cursor"], () => grid.follow());
}

byId("layers").append(...data.layers.map((_, layer) => {
  const button = element("button", { "aria-label": `Layer ${layer}`, onclick: () => update({ layer }) }, String(layer));
  watch(["layer"], () => button.setAttribute("aria-pressed", layer === state.layer));
  return button;
}));
