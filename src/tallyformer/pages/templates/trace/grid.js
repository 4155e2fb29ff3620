// A table with a column for each prefix. Only the columns in view exist, so a long word costs no
// more than a short one. A line is { head, className, cell(column) }, and its row is kept.
const ALL_DRAWN = 65;
const SMALLEST_PRINT = 0.35; // a table that fits the paper only below this size prints as on the screen
const MARGIN = 3; // columns beyond each edge

class Grid {
  constructor(id) {
    this.box = byId(id);
    this.note = byId(`${id}-range`);
    this.body = element("tbody", {});
    this.top = [
      { head: "position", className: "minor", cell: (column) => ({ text: positionOf(column) }) },
      { head: "symbol", className: "symbols", cell: (column) => this.symbol(column) },
    ];
    this.table = element("table", { "aria-colcount": columns + 1 }, element("thead", {}, ...this.top.map(Grid.row)), this.body);
    this.box.append(this.table);
    this.box.onscroll = () => this.draw(false);
    this.below = element("button", { class: "below", onclick: () => this.box.scrollBy(0, 0.7 * this.box.clientHeight) });
    this.box.after(this.below);
  }

  static row(line) {
    return (line.row ??= element("tr", { class: line.className }, element("th", { scope: "row" }, line.head)));
  }

  symbol(column) {
    const isForbidden = data.forbidden.includes(column);
    return { text: data.symbols[column], mark: isForbidden && "forbidden", isHere: column === state.cursor };
  }

  // `widest` is the most characters in a cell.
  show(lines, widest) {
    const symbols = data.symbols.reduce((most, symbol) => Math.max(most, symbol.length), 0);
    const first = this.box.scrollLeft / (this.cell ?? 1);
    this.cell = Math.ceil(8.5 * Math.max(4, widest, Math.min(symbols, 12))) + 12;
    this.lines = lines;
    const wanted = new Set(lines.map(Grid.row));
    for (const row of [...this.body.children]) if (!wanted.has(row)) row.remove();
    [...wanted].reduceRight((next, row) => (row.isConnected ? row : this.body.insertBefore(row, next)), null);
    this.fit();
    this.box.scrollLeft = first * this.cell;
    this.draw(true);
  }

  fit() {
    const longest = this.lines.reduce((most, line) => Math.max(most, line.row.firstChild.textContent.length), 8);
    this.margin = Math.round(Math.min(300, 0.42 * this.box.clientWidth, 8 * longest + 16));
    const width = this.margin + columns * this.cell;
    const share = this.box.clientWidth / width;
    this.table.style.width = `${width}px`;
    this.table.style.zoom = state.width === "paper" && share > SMALLEST_PRINT ? Math.min(1, share) : "";
    this.top[0].row.firstChild.style.width = `${this.margin}px`;
  }

  // Brings the chosen position into view.
  follow() {
    const room = this.box.clientWidth - this.margin;
    const left = state.cursor * this.cell - this.box.scrollLeft;
    if (left < 0 || left + this.cell > room) {
      this.box.scrollLeft = (state.cursor - Math.floor(room / this.cell / 2)) * this.cell;
    }
    this.draw(false);
    this.drawRow(this.top[1]);
  }

  // Scrolls the table, if need be, to show these adjacent lines.
  reveal(...lines) {
    const [first, last, box] = [lines[0].row, lines.at(-1).row, this.box].map((each) => each.getBoundingClientRect());
    const top = box.top + this.table.tHead.offsetHeight;
    if (first.top < top || last.bottom > box.top + this.box.clientHeight) this.box.scrollTop += first.top - top;
  }

  // Scrolls the table and the page, so that the line is in the middle of the screen.
  bring(line) {
    if (this.lines.includes(line)) this.reveal(line);
    const { top, bottom } = line.row.firstChild.getBoundingClientRect();
    scrollBy(0, (top + bottom - innerHeight) / 2);
  }

  countRowsBelow() {
    const edge = this.box.getBoundingClientRect().top + this.box.clientHeight + 2;
    const hidden = this.lines.filter((line) => line.row.getBoundingClientRect().bottom > edge).length;
    this.below.textContent = `↓ ${hidden} more row${hidden > 1 ? "s" : ""} below`;
    this.below.hidden = !hidden;
  }

  draw(isNew) {
    const from = this.box.scrollLeft / this.cell;
    const to = Math.min(columns, from + (this.box.clientWidth - this.margin) / this.cell);
    const [first, last] = [Math.round(from), Math.max(Math.round(to), 1) - 1].map(positionOf);
    const isWhole = to - from > columns - 0.1 || this.table.style.zoom;
    this.note.textContent = isWhole ? "" : `Showing ${first} to ${last}, of positions up to ${positionOf(columns - 1)}. Scroll sideways for more.`;
    const [start, stop] = columns <= ALL_DRAWN && columns * this.lines.length < 4000
      ? [0, columns]
      : [Math.max(0, Math.floor(from) - MARGIN), Math.min(columns, Math.ceil(to) + MARGIN)];
    if (isNew || start !== this.start || stop !== this.stop) {
      Object.assign(this, { start, stop });
      for (const line of [...this.top, ...this.lines]) this.drawRow(line);
    }
    this.countRowsBelow();
  }

  drawRow(line) {
    const gap = (count) => (count ? [element("td", { "aria-hidden": true, style: `width: ${count * this.cell}px` })] : []);
    const cells = range(this.start, this.stop).map((column) => this.cellOf(line, column));
    while (line.row.children.length > 1) line.row.lastChild.remove();
    line.row.append(...gap(this.start), ...cells, ...gap(columns - this.stop));
  }

  cellOf(line, column) {
    const { text, small, value, mark, isHere, open } = line.cell(column);
    const isTop = this.top.includes(line);
    const attributes = { scope: isTop ? "col" : undefined, "aria-colindex": column + 2, onclick: () => moveTo(column) };
    const cell = element(isTop ? "th" : "td", attributes, open ? link(text, open) : text);
    if (mark) cell.append(element("span", { "aria-hidden": true }, " ✗"), unseen(` ${mark}`));
    if (small) cell.append(element("small", {}, small));
    if (value !== undefined && !mark) cell.style.background = tint(value);
    if (line === this.top[0]) cell.style.width = `${this.cell}px`;
    cell.classList.toggle("wrong", Boolean(mark));
    cell.classList.toggle("here", Boolean(isHere));
    return cell;
  }
}
