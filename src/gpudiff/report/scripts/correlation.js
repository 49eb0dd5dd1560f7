// The chosen pair's scatter, and the chosen hub's partners.

const SYMBOLS = ["circle", "triangle-up", "square", "diamond", "triangle-down", "cross", "star", "x"];
const PARTNERS_DRAWN = 20;
const ENDS = ["feature_a", "feature_b"];

function explore({ main, hubs }, data) {
  if (!main) return;
  const figure = document.getElementById("chosen");
  main.onChoose(figure, (row) => drawPair(figure, main, row, data));
  const hubFigure = document.getElementById("hub");
  hubs?.onChoose(hubFigure, (row) => drawHub(hubFigure, hubs, row, main, data));
}

// A pair's correlation in each of its groups. The table has NaN for a group that a subset lacks.
function correlationsOf(row, { correlations, values }) {
  const width = correlations.length / values.part.length;
  return correlations.subarray(row * width, (row + 1) * width).filter(Number.isFinite);
}

function markerOf(colour, place, size) {
  return { color: colour, size, opacity: 0.8, symbol: SYMBOLS[place % SYMBOLS.length] };
}

function drawPair(figure, table, row, data) {
  if (row >= data.values.drawn) return withoutChart(figure, table.title(row), notDrawn(data.values));
  const correlations = correlationsOf(row, data);
  const groups = groupsOf(data.values, row, decodeSamples);
  const traces = groups.flatMap(({ name, colour, values: [a, b] }, place) => {
    const complete = range(a.length).filter((i) => !Number.isNaN(a[i] + b[i]));
    const [x, y] = [a, b].map((values) => complete.map((i) => values[i]));
    const r = correlations[place];
    const marker = markerOf(colour, place, x.length > 200 ? 4 : 6);
    const label = plain(`${name}, r = ${formatNumber(r, 2)}`);
    const line = { ...correlationLine(x, y, r, data.robust), line: { color: colour, width: 1.5 } };
    return [{ x, y, mode: "markers", marker, name: label }, { ...line, mode: "lines" }];
  });
  const [xaxis, yaxis] = ENDS.map((end) => axis(shorten(table.value(end, row), 40)));
  drawChart(figure, traces, { xaxis, yaxis, legendTitle: data.groupColumn });
  const some = groups.some(({ size, values }) => values[0].length < size);
  const subset = some ? ` A random ${count(data.values.points)} of each larger group are drawn.` : "";
  const key = "A line's slope is its group's r, in units of the features' spreads.";
  caption(figure, table.title(row), `${verdict(table, row)} ${key}${subset}`);
}

// As plots.pair_scatter draws it.
function correlationLine(x, y, r, robust) {
  const sorted = [x, y].map((values) => values.toSorted((a, b) => a - b));
  const middles = sorted.map((values) => quantile(values, 0.75) - quantile(values, 0.25));
  const byQuartiles = robust && middles.every((middle) => middle > 0);
  const [a, b] = sorted.map((values, i) =>
    byQuartiles ? { mean: quantile(values, 0.5), sd: middles[i] } : moments(values),
  );
  const slope = (r * b.sd) / a.sd;
  // It ends where it would leave the range of either feature.
  const [low, high] = extent(extent(y).map((end) => a.mean + (end - b.mean) / slope));
  const [first, last] = extent(x);
  const ends = slope ? [Math.max(first, low), Math.min(last, high)] : [first, last];
  return { x: ends, y: ends.map((end) => b.mean + slope * (end - a.mean)) };
}

// The significant pairs of a hub that the page holds, best first.
function partnersOf(hubs, hub, pairs) {
  const level = (column, from) => pairs.column(column).levels.indexOf(hubs.value(from, hub));
  const within = ["subset", "group"].filter((name) => hubs.column(name));
  const wanted = within.map((name) => [pairs.column(name).codes, level(name, name)]);
  const sides = { data: [0], other: [1] }[hubs.value("matrix", hub)] ?? [0, 1];
  const partners = sides.flatMap((side) => {
    const [{ codes }, code] = [pairs.column(ENDS[side]), level(ENDS[side], "feature")];
    return range(pairs.length)
      .filter((row) => codes[row] === code && pairs.called[row])
      .filter((row) => wanted.every(([codes, code]) => codes[row] === code))
      .map((row) => ({ row, name: pairs.value(ENDS[1 - side], row) }));
  });
  return partners.sort((a, b) => a.row - b.row);
}

function drawHub(figure, hubs, hub, pairs, data) {
  const partners = pairs ? partnersOf(hubs, hub, pairs) : [];
  const total = hubs.value("n_pairs", hub);
  const held = `The page has the best ${count(partners.length)}. ${data.otherPairs}`;
  const said = `Significant partners of ${hubs.title(hub)}: ${count(total)}. ${partners.length < total ? held : ""}`;
  const list = document.getElementById("partners");
  list.querySelector("p").textContent = said;
  const button = ({ row, name }) => element("button", name, { onclick: () => pairs.reveal(row) });
  list.querySelector("div").replaceChildren(...partners.map(button));
  if (!partners.length) return withoutChart(figure, hubs.title(hub), said);

  const drawn = partners.slice(0, PARTNERS_DRAWN);
  const correlations = drawn.map(({ row }) => correlationsOf(row, data));
  const part = data.values.part[drawn[0].row];
  const spans = {
    x: correlations.flatMap((r) => [...extent(r), null]),
    y: drawn.flatMap((_, i) => [i, i, null]),
  };
  const dots = data.values.parts[part].map((group, place) => ({
    x: correlations.map((r) => r[place]),
    y: range(drawn.length),
    mode: "markers",
    marker: { ...markerOf(data.values.colours[part][place], place, 8), opacity: 1 },
    name: plain(data.values.groups[group].name),
  }));
  const name = shorten(hubs.value("feature", hub), 30);
  drawChart(figure, [{ ...spans, mode: "lines", line: { color: "#ccc" } }, ...dots], {
    xaxis: axis(`Correlation with ${name}`, { range: [-1.03, 1.03], zeroline: true }),
    yaxis: namedAxis("", drawn.map(({ name }) => shorten(name, 24)), { tickfont: { size: 10 } }),
    legendTitle: data.groupColumn,
  });
  const best = drawn.length < total ? `The best ${drawn.length} of its ${count(total)}` : "Its";
  caption(figure, hubs.title(hub), `${best} significant partners.`);
}
