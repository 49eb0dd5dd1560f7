// A volcano plot that follows a table's filters. Choosing a point chooses its row.

const VOLCANO_LABELS = 8;
const LABEL_LETTERS = 28;
const LABEL_SIZE = 10;
const AXIS_PIXELS = 82;
// The share of the width that the names on both sides may take.
const WIDEST_MARGINS = 0.55;
// Of the points in one bin of this grid, which is finer than a dot, only the best is drawn.
const [GRID_COLUMNS, GRID_ROWS] = [170, 110];

function linkVolcano(table, { volcano, colours, alpha }) {
  const figure = document.getElementById("volcano");
  const { x, y } = volcano;
  const placed = range(table.length).filter((row) => Number.isFinite(x[row] + y[row]));
  if (!placed.length) return withoutChart(figure, "Volcano plot", "Nothing was tested.");
  const [xs, ys] = [padded([0, ...placed.map((row) => x[row])]), padded(placed.map((row) => y[row]))];
  const share = (value, [low, high]) => (value - low) / (high - low);

  function trace(rows, name, color) {
    const bins = new Map();
    for (const row of rows) {
      const column = Math.floor(share(x[row], xs) * GRID_COLUMNS);
      const bin = column * GRID_ROWS + Math.floor(share(y[row], ys) * GRID_ROWS);
      if (!bins.has(bin)) bins.set(bin, row);
    }
    const drawn = [...bins.values()].reverse();
    return {
      x: drawn.map((row) => x[row]),
      y: drawn.map((row) => y[row]),
      customdata: drawn,
      hovertext: drawn.map((row) => plain(table.title(row, 80))),
      hoverinfo: "text",
      mode: "markers",
      marker: { color, size: placed.length > 500 ? 4.5 : 7 },
      name: rows.length ? `${name} (${count(rows.length)})` : "",
    };
  }

  function ring() {
    const [row, radius] = [table.chosen ?? 0, 6];
    const centre = { xanchor: x[row], yanchor: y[row], xsizemode: "pixel", ysizemode: "pixel" };
    const box = { x0: -radius, x1: radius, y0: -radius, y1: radius };
    const line = { color: "black", width: 1.5 };
    return Number.isFinite(x[row] + y[row]) ? [{ type: "circle", ...centre, ...box, line }] : [];
  }

  let leaders = [];
  function draw() {
    const matching = new Set(table.matches);
    const rows = placed.filter((row) => matching.has(row));
    const called = rows.filter((row) => table.called?.[row]);
    // A short list that the reader asked for is named in full.
    const best = bestOfEachName(table, rows.length <= VOLCANO_LABELS ? rows : called);
    const traces = [
      trace(placed.filter((row) => !matching.has(row)), "Filtered out", "#e6e6e6"),
      trace(rows.filter((row) => !table.called?.[row]), "Others", rows.length > VOLCANO_LABELS ? colours.other : colours.ink),
      trace(called, `q ≤ ${alpha}`, colours.called),
    ];
    const points = best.map((row) => ({ x: x[row], y: y[row], name: table.name(row, LABEL_LETTERS), row }));
    const labels = stackLabels(points, xs, ys, chartWidth(figure));
    leaders = labels.rows;
    const zero = { zeroline: true, zerolinecolor: "#ddd" };
    return drawChart(figure, traces, {
      xaxis: axis(volcano.xName, { range: labels.range, ...zero }),
      yaxis: axis(volcano.yName, { range: ys }),
      annotations: labels.annotations,
      shapes: ring(),
    });
  }

  draw();
  const plot = figure.querySelector(".drawing");
  plot.on("plotly_click", ({ points }) => table.reveal(points[0].customdata));
  plot.on("plotly_clickannotation", ({ index }) => table.reveal(leaders[index]));
  plot.on("plotly_relayout", ({ width }) => width && draw());
  table.addEventListener("filter", draw);
  table.addEventListener("choose", () => Plotly.relayout(plot, { shapes: ring() }));
}

// In a long table, one feature would otherwise take every label.
function bestOfEachName(table, rows) {
  const best = new Map();
  for (const row of rows) {
    const name = table.name(row, Infinity);
    if (!best.has(name) && best.set(name, row).size === VOLCANO_LABELS) break;
  }
  return [...best.values()];
}

function padded(values) {
  const [low, high] = extent(values);
  const pad = 0.04 * (high - low || 1);
  return [low - pad, high + pad];
}

// Stack the names in a margin on their own side, where they cover no point or other name.
function stackLabels(points, [left, right], [bottom, top], width) {
  const sides = [points.filter(({ x }) => x < 0), points.filter(({ x }) => x >= 0)];
  const pixels = sides.map((side) => Math.max(0, ...side.map(({ name }) => textWidth(name, LABEL_SIZE) + 10)));
  const wanted = pixels.map((n) => n / (width - AXIS_PIXELS));
  const shrink = WIDEST_MARGINS / Math.max(WIDEST_MARGINS, sum(wanted));
  const span = (right - left) / (1 - shrink * sum(wanted));
  const step = 0.06 * (top - bottom);
  const annotations = sides.flatMap((side, onRight) => {
    let level = top + step / 2;
    side.sort((a, b) => b.y - a.y || Math.abs(b.x) - Math.abs(a.x));
    return side.map(({ x, y, name }, place) => {
      level = Math.max(Math.min(y, level - step), bottom + (side.length - place) * step);
      const end = { ax: onRight ? right : left, ay: level, axref: "x", ayref: "y" };
      const line = { arrowhead: 0, arrowwidth: 0.6, arrowcolor: "#999", standoff: 3 };
      const text = { text: plain(name), font: { size: LABEL_SIZE * shrink }, captureevents: true };
      return { x, y, ...end, ...line, ...text, xanchor: onRight ? "left" : "right" };
    });
  });
  const range = [left - shrink * wanted[0] * span, right + shrink * wanted[1] * span];
  return { annotations, range, rows: sides.flat().map(({ row }) => row) };
}
