// The controls, and the first drawing.
for (const input of [byId("position"), byId("cursor")]) {
  input.oninput = () => { if (input.value !== "") moveTo(input.valueAsNumber + 1); };
  input.onchange = () => { input.value = state.cursor - 1; };
  watch(["cursor"], () => { if (input !== document.activeElement) input.value = state.cursor - 1; });
}
watch(["cursor"], () => {
  byId("at").textContent = state.cursor ? `“${data.symbols[state.cursor]}”` : "ε";
  byId("cursor").setAttribute("aria-valuetext", state.cursor ? `${placeName(state.cursor)}, ${byId("at").textContent}` : "the empty prefix");
});

byId("marks").querySelectorAll("button").forEach((button, k) => {
  button.onclick = () => {
    const { row, column } = data.marks[k];
    if (row !== undefined) choose(rows[row]);
    moveTo(column);
    values.follow();
    values.box.focus({ preventScroll: true });
    values.bring(row === undefined ? values.top[1] : drawn.get(rows[row]).lines.at(-1));
  };
});

if (data.hasProgram) {
  state.chosen = rows[data.marks[0]?.row] ?? rows.findLast((row) => row.body && !row.isCount) ?? rows[0];
  state.layer = state.chosen.place?.layer ?? state.layer;
  byId("subformulas").checked = state.subformulas;
  byId("subformulas").onchange = (event) => update({ subformulas: event.target.checked });
  byId("to-circuit").hidden = false;
  byId("to-circuit").onclick = () => byId("circuit-title").focus();
}

state.width = innerWidth;
addEventListener("resize", () => update({ width: innerWidth }));
// Paper has another width than the window, and no scroll bars.
matchMedia("print").onchange = ({ matches }) => update({ width: matches ? "paper" : innerWidth });
for (const { draw } of views) draw();
if (!data.marks.some((mark) => "row" in mark)) byId("values").scrollTop = 0;
