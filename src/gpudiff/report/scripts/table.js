// A table to filter, search, sort and page. It sends "filter" and "choose" events.

const PRINTED_ROWS = { main: 100, other: 30, filtered: 1000 };
const LONG_LETTERS = 40;
const LISTED_NAMES = 8;
const TYPING_PAUSE_MS = 120;

class Table extends EventTarget {
  constructor(box, data, otherPairs) {
    super();
    Object.assign(this, data, { box, data, otherPairs, chosen: null, first: 0 });
    this.order = this.matches = range(this.length);
    this.selects = new Map();
    this.addFilters();
    this.listen();
    this.find(".controls").hidden = false;
    this.show();
  }

  find(selector) {
    return this.box.querySelector(selector);
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  // A field's number or text, or undefined if the table lacks the column.
  value(name, row) {
    const column = this.column(name);
    return column && fieldOf(column, row);
  }

  // A row's name, or its pair of names.
  name(row, letters) {
    const named = this.columns.filter(({ role }) => role === "names");
    return named.map((column) => shorten(fieldOf(column, row), letters / named.length)).join(" & ");
  }

  // Its name, with its group and subset in a long table.
  title(row, letters = SHOWN_LETTERS) {
    const keys = ["group", "subset"].map((name) => this.column(name)).filter(Boolean);
    const where = keys.map(({ short, codes }) => short[codes[row]]);
    return this.name(row, letters) + (where.length ? ` (${where.join(", ")})` : "");
  }

  addFilters() {
    const varies = ({ codes }) => codes.some((code) => code !== codes[0]);
    for (const column of this.columns.filter((x) => x.role === "filter" && varies(x))) {
      const select = element("select", "", { name: column.name, ariaLabel: column.name });
      const levels = range(column.levels.length).filter((level) => column.levels[level]);
      levels.sort((a, b) => byName(column.levels[a], column.levels[b]));
      select.add(new Option(`Any ${column.name}`, ""));
      for (const level of levels) select.add(new Option((column.short ?? column.levels)[level], level));
      this.find(".pager").before(select);
      this.selects.set(column, select);
    }
  }

  listen() {
    const on = (selector, type, act) => this.find(selector)?.addEventListener(type, act);
    let typing;
    on(".controls", "input", ({ target }) => {
      clearTimeout(typing);
      if (target.type === "search") typing = setTimeout(() => this.filter(), TYPING_PAUSE_MS);
      else this.filter();
    });
    // A search box would join a pasted column's lines with spaces, which names may hold.
    on("[type=search]", "paste", (event) => {
      const names = event.clipboardData.getData("text").trim();
      if (!/[\n\t]/.test(names)) return;
      event.preventDefault();
      const box = event.target;
      box.setRangeText(names.replace(/\s*[\n\t]\s*/g, ", "), box.selectionStart, box.selectionEnd);
      this.filter();
    });
    on(".previous", "click", () => this.turnTo(this.first - this.pageRows));
    on(".next", "click", () => this.turnTo(this.first + this.pageRows));
    on(".save", "click", () => saveTable(this));
    const activate = ({ target }) => {
      const [header, line] = [target.closest("th"), target.closest("tbody tr")];
      if (header) this.sort(header);
      else if (line) this.choose(Number(line.dataset.row), true);
    };
    on("table", "click", activate);
    on("table", "keydown", (event) => event.key === "Enter" && activate(event));
    addEventListener("beforeprint", () => this.find(".printed").replaceChildren(...this.forPrint()));
    addEventListener("afterprint", () => this.find(".printed").replaceChildren());
  }

  // Copies of the table with more rows: one, or two that share the columns of a wide one.
  forPrint() {
    const kind = this.matches.length < this.length ? "filtered" : this.box.dataset.table;
    const rows = this.matches.slice(0, PRINTED_ROWS[kind] ?? PRINTED_ROWS.other);
    const shown = `${count(rows.length)} of ${count(this.matches.length)} rows`;
    const copies = this.printed.map((kept) => {
      const copy = this.find("table").cloneNode(true);
      copy.tBodies[0].replaceChildren(...rows.map((row) => this.line(row)));
      for (const { cells } of copy.rows) [...cells].forEach((field, i) => kept[i] || field.remove());
      return copy;
    });
    const filters = this.find(".filters").textContent;
    const headings = [filters ? `${shown} (${filters})` : shown, "The same rows, continued"];
    return copies.flatMap((copy, i) => [element("p", headings[i], { className: "key" }), copy]);
  }

  filter() {
    const query = this.find("[type=search]")?.value.trim();
    const onlyCalled = this.find("[type=checkbox]")?.checked;
    let { found, messages } = { found: this.order, messages: [] };
    if (query) {
      this.search ??= new Search(this.data);
      ({ found, messages } = this.search.find(query, found, this.otherPairs));
    }
    const selected = [...this.selects].filter(([, select]) => select.value);
    const wanted = selected.map(([{ codes }, select]) => [codes, Number(select.value)]);
    this.matches = found.filter(
      (row) => (!onlyCalled || this.called[row]) && wanted.every(([codes, x]) => codes[row] === x),
    );
    const hidden = found.length - this.matches.length;
    if (query && hidden) messages.push(`Matching rows hidden by the filters: ${count(hidden)}.`);
    if (query && found.length && this.leftOff) messages.push(this.leftOff);
    this.find(".messages").replaceChildren(...messages.map((text) => element("li", text)));
    const terms = selected.map(([{ name, levels }, select]) => `${name}: ${levels[select.value]}`);
    terms.push(onlyCalled && "significant only", query && `search: ${shorten(query, 80)}`);
    this.find(".filters").textContent = terms.filter(Boolean).join("; ");
    this.turnTo(0);
    this.dispatchEvent(new Event("filter"));
    if (this.matches.length && !this.matches.includes(this.chosen)) this.choose(this.matches[0]);
  }

  searchFor(text) {
    this.filterBy();
    this.find("[type=search]").value = text;
    this.filter();
  }

  // Set the filters named in `wanted` to these texts, and clear the others.
  filterBy(wanted = {}) {
    for (const [{ name, levels }, select] of this.selects) {
      select.value = wanted[name] ? levels.indexOf(wanted[name]) : "";
    }
    for (const input of this.box.querySelectorAll("input")) {
      Object.assign(input, { value: "", checked: false });
    }
    this.filter();
  }

  sort(header) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of this.box.querySelectorAll("th")) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const keys = sortKeys(this.columns.filter(({ shown }) => shown)[header.cellIndex]);
    // Empty fields go last either way, and ties keep the result's ranking.
    this.order = range(this.length).sort(
      (a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || sign * (keys[a] - keys[b]) || a - b,
    );
    const matching = new Set(this.matches);
    this.matches = this.order.filter((row) => matching.has(row));
    this.turnTo(0);
  }

  choose(row, byReader = false) {
    this.chosen = row;
    this.markChosen();
    this.dispatchEvent(new CustomEvent("choose", { detail: { row, byReader } }));
  }

  // Choose a row from outside the table, and turn to its page.
  reveal(row) {
    this.chosen = row;
    if (!this.matches.includes(row)) this.filterBy();
    this.turnTo(Math.floor(this.matches.indexOf(row) / this.pageRows) * this.pageRows);
    this.choose(row, true);
  }

  // Call `draw` for the first row, and for each row that is chosen. Keep `figure` in sight.
  onChoose(figure, draw) {
    this.box.classList.add("choosable");
    this.addEventListener("choose", ({ detail }) => {
      draw(detail.row);
      const { top, bottom } = figure.getBoundingClientRect();
      const middle = (top + bottom) / 2;
      if (detail.byReader && (middle < 0 || middle > innerHeight)) {
        figure.scrollIntoView({ block: "nearest" });
      }
    });
    this.choose(this.chosen ?? 0);
  }

  turnTo(first) {
    this.first = first;
    this.show();
  }

  line(row) {
    const line = element("tr", "", { tabIndex: 0, className: this.called?.[row] ? "called" : "" });
    line.dataset.row = row;
    for (const column of this.columns.filter(({ shown }) => shown)) {
      const value = fieldOf(column, row);
      if (!column.levels) {
        line.append(element("td", formatNumber(value, column.decimals), { className: "number" }));
        continue;
      }
      const text = column.short?.[column.codes[row]] ?? abridged(value, column.role);
      const className = text.length > LONG_LETTERS ? "long" : "";
      line.append(element("td", text, { className, title: text === value ? "" : value }));
    }
    return line;
  }

  show() {
    const { first, pageRows } = this;
    const page = this.matches.slice(first, first + pageRows);
    this.find("tbody").replaceChildren(...page.map((row) => this.line(row)));
    this.markChosen();
    const [from, to, all] = [first + 1, first + page.length, this.matches.length].map(count);
    this.find("[role=status]").textContent = page.length ? `${from}–${to} of ${all}` : "No rows";
    this.find(".previous").disabled = first === 0;
    this.find(".next").disabled = first + pageRows >= this.matches.length;
  }

  markChosen() {
    for (const line of this.find("tbody").rows) {
      line.classList.toggle("chosen", Number(line.dataset.row) === this.chosen);
    }
  }
}

const fieldOf = ({ values, levels, codes }, row) => (levels ? (levels[codes[row]] ?? "") : values[row]);

function abridged(text, role) {
  return role === "list" ? firstNames(text.split("; "), LISTED_NAMES) : shorten(text, SHOWN_LETTERS);
}

function sortKeys({ values, levels, codes }) {
  if (!levels) return values;
  const ranks = [];
  const order = range(levels.length).sort((a, b) => byName(levels[a], levels[b]));
  order.forEach((level, rank) => (ranks[level] = levels[level] ? rank : NaN));
  return Float64Array.from(codes, (code) => ranks[code] ?? NaN);
}
