// What the page's Plotly figures share.

const CHART_HEIGHT = 350;
const [NARROWEST_CHART, WIDEST_CHART] = [280, 680];
const FONT = { family: "Arial, Helvetica, sans-serif", size: 12, color: "#1d2329" };
const LEGEND_ROW_PIXELS = 20;
const RESIZING_PAUSE_MS = 300;

const chartWidth = ({ clientWidth }) => Math.max(NARROWEST_CHART, Math.min(clientWidth, WIDEST_CHART));

const pen = element("canvas").getContext("2d");

function textWidth(text, size) {
  pen.font = `${size}px ${FONT.family}`;
  return pen.measureText(text).width;
}

function axis(title, options = {}) {
  const frame = { showgrid: false, zeroline: false, showline: true, linecolor: "#333" };
  const text = { text: plain(title), standoff: 10, font: { size: 12 } };
  const ticks = { ticks: "outside", ticklen: 4, automargin: true, exponentformat: "e" };
  return { title: text, fixedrange: true, type: "linear", ...frame, ...ticks, ...options };
}

// An axis with one name at each whole number. Plotly's own categories would merge equal names.
function namedAxis(title, names, options = {}) {
  const ticks = { tickvals: range(names.length), ticktext: names.map(plain), ticks: "" };
  return axis(title, { ...ticks, range: [names.length - 0.5, -0.5], ...options });
}

// The legend lies above the axes, whose margin grows to hold it.
function drawChart(figure, traces, { height = CHART_HEIGHT, legendTitle = "", ...layout }) {
  const plot = figure.querySelector(".drawing");
  const named = traces.filter((trace) => trace.name && trace.showlegend !== false).length;
  const title = { text: plain(shorten(legendTitle, named > 3 ? 60 : 24)), side: named > 3 ? "top" : "left" };
  const legend = { orientation: "h", x: 0, y: 1.03, yanchor: "bottom", itemclick: false, title };
  const legendRows = named > 3 ? Math.ceil(named / 2) + 1 : Math.sign(named);
  const legendHeight = LEGEND_ROW_PIXELS * legendRows;
  figure.classList.remove("empty");
  return Plotly.react(
    plot,
    traces.map((trace) => ({ hoverinfo: "skip", showlegend: Boolean(trace.name), ...trace })),
    {
      width: chartWidth(figure),
      height: height + Math.max(0, legendHeight - LEGEND_ROW_PIXELS),
      font: FONT,
      // Wide enough for most ticks, since Plotly draws again whenever it widens a margin.
      margin: { l: 66, r: 16, t: 30 + legendHeight, b: 54 },
      hovermode: "closest",
      dragmode: false,
      showlegend: named > 0,
      legend: { ...legend, itemdoubleclick: false, tracegroupgap: 0 },
      ...layout,
    },
    { displayModeBar: false },
  );
}

// Printing and screenshots resize the window for a moment, which is no reason to redraw.
function fitChartsAfterResizing() {
  let resizing;
  addEventListener("resize", () => {
    clearTimeout(resizing);
    resizing = setTimeout(fitCharts, RESIZING_PAUSE_MS);
  });
}

function fitCharts() {
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    const width = chartWidth(plot.parentElement);
    if (width !== plot.layout.width) Plotly.relayout(plot, { width });
  }
}

function caption(figure, title, text) {
  figure.querySelector("figcaption .title").textContent = title;
  figure.querySelector("figcaption .text").textContent = text;
}

function withoutChart(figure, title, reason) {
  figure.classList.add("empty");
  caption(figure, title, reason);
}

function verdict(table, row) {
  const q = table.value("qvalue", row);
  if (Number.isNaN(q)) return "";
  return `q\u00a0=\u00a0${formatNumber(q)}, ${table.called[row] ? "" : "not "}significant.`;
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

// The value at a share of sorted values, between neighbours as NumPy has it.
function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  const below = Math.floor(place);
  return sorted[below] + (place - below) * (sorted[Math.ceil(place)] - sorted[below]);
}

function moments(values) {
  const mean = sum(values) / values.length;
  return { mean, sd: Math.sqrt(sum(values.map((x) => (x - mean) ** 2)) / values.length) };
}
