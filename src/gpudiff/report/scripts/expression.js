// The chosen feature's distribution in each group, in three views.

const MOST_BARS = 25;
const MOST_CURVES = 4;
const FEWEST_FOR_A_CURVE = 10;
const CURVE_POINTS = 120;

function explore({ main }, data) {
  const figure = document.getElementById("chosen");
  const views = figure.querySelector("select");
  const draw = (row) => {
    const title = main.title(row);
    if (row >= data.values.drawn) return withoutChart(figure, title, notDrawn(data.values));
    const groups = groupsOf(data.values, row, decodeDistribution)
      .map(({ values: [distribution], ...group }) => ({ ...group, ...distribution }))
      .filter(({ n }) => n);
    const note = main.value("note", row);
    const tested = `${verdict(main, row)} ${changeOf(main, row)}${note ? ` Note: ${note}.` : ""}`;
    const said = Number.isNaN(main.value("score", row)) ? `Not tested: ${note}.` : tested;
    if (!groups.length) return withoutChart(figure, title, said);
    const few = groups.length >= MOST_CURVES || groups.some(({ n }) => n < FEWEST_FOR_A_CURVE);
    const view = { boxes, densities, cumulative }[views.value] ?? (few ? boxes : densities);
    const name = shorten(main.value("feature", row), 40);
    const { traces, key, ...layout } = view(groups, name, data);
    drawChart(figure, traces, { legendTitle: data.groupColumn, ...layout });
    caption(figure, title, `${said} ${key}`);
  };
  views.addEventListener("input", () => draw(main.chosen));
  main.onChoose(figure, draw);
}

function changeOf(table, row) {
  const change = table.value("change", row);
  return change ? `The change is mainly in ${change}.` : "";
}

const groupLabel = ({ name, n }) => `${name} (${count(n)})`;
const allPoints = (groups) => groups.flatMap(({ points, zeros }) => (zeros ? [0, ...points] : points));

// A group's values with their shares of it, in order, zeros included.
function weighted({ points, zeros, others, n }) {
  const values = points.map((value) => [value, others / points.length / n]);
  return (zeros ? [[0, zeros / n], ...values] : values).sort((a, b) => a[0] - b[0]);
}

// The values themselves where the page holds them all, or else as many quantiles.
function withZeros(group) {
  const { points, zeros, others } = group;
  if (!zeros) return points;
  const [values, length] = [weighted(group), points.length < others ? 200 : Math.min(group.n, 200)];
  let [place, passed] = [0, values[0][1]];
  return range(length).map((i) => {
    while (passed < (i + 0.5) / length) passed += values[++place][1];
    return values[place][0];
  });
}

function isSparse(groups, { sparseZeros }) {
  const share = sum(groups.map(({ zeros }) => zeros)) / sum(groups.map(({ n }) => n));
  return share >= sparseZeros && extent(allPoints(groups))[0] === 0;
}

function densities(groups, name, data) {
  const points = allPoints(groups);
  const [low, high] = extent(points);
  if (points.every(Number.isInteger) && high - low < MOST_BARS) return bars(groups, name, high - low);
  const sparse = isSparse(groups, data);
  const samples = groups.map((group) => (sparse ? group.points : withZeros(group)));
  const [first, last] = extent(samples.flat());
  const pad = 0.2 * (last - first || 1);
  // Smoothing must not suggest negative abundances.
  const start = low < 0 ? first - pad : Math.max(0, first - pad);
  const x = range(CURVE_POINTS).map((i) => start + (i * (last + pad - start)) / (CURVE_POINTS - 1));
  const traces = groups.map((group, i) => ({
    x,
    // A curve's area is its share of the group, so that a few stray values do not tower.
    y: smooth(samples[i], x).map((density) => density * (sparse ? group.others / group.n : 1)),
    mode: "lines",
    line: lineOf(group, i),
    fill: groups.length <= MOST_CURVES ? "tozeroy" : "none",
    fillcolor: `${group.colour}20`,
    name: plain(groupLabel(group)),
  }));
  const yaxis = axis("Density", { rangemode: "tozero" });
  if (!sparse) return { traces, xaxis: axis(name), yaxis, key: "" };
  const zeros = { x: range(groups.length), y: groups.map(({ zeros, n }) => zeros / n) };
  // A bar of no height would otherwise pass for a missing one.
  Object.assign(zeros, { texttemplate: "%{y:.0%}", textposition: "outside", cliponaxis: false });
  const marker = { color: groups.map(({ colour }) => colour) };
  return {
    traces: [...traces, { type: "bar", ...zeros, marker, xaxis: "x2", yaxis: "y2" }],
    xaxis: axis(`${name}, where not 0`, { domain: [0.27, 1] }),
    yaxis: axis("Density of the other values", { rangemode: "tozero", side: "right" }),
    xaxis2: axis("", { domain: [0, 0.2], tickvals: [(groups.length - 1) / 2], ticktext: ["0"], anchor: "y2" }),
    yaxis2: axis("Share of zeros", { range: [0, 1.08], tickformat: ".0%", anchor: "x2" }),
    key: "Bars are the shares of zeros, and curves the other values.",
  };
}

const lineOf = ({ colour }, place) => ({ color: colour, width: 2, dash: place < MOST_CURVES ? "solid" : "dash" });

// A Gaussian kernel estimate with Silverman's bandwidth.
function smooth(sorted, places) {
  if (!sorted.length) return [];
  const middle = (quantile(sorted, 0.75) - quantile(sorted, 0.25)) / 1.34;
  const spread = Math.min(moments(sorted).sd, middle || Infinity);
  const width = Math.max(0.9 * spread * sorted.length ** -0.2, places[1] - places[0]);
  const scale = sorted.length * width * Math.sqrt(2 * Math.PI);
  return places.map((at) => sum(sorted.map((x) => Math.exp(-0.5 * ((at - x) / width) ** 2))) / scale);
}

function bars(groups, name, span) {
  const traces = groups.map((group) => {
    const shares = new Map();
    for (const [value, share] of weighted(group)) shares.set(value, share + (shares.get(value) ?? 0));
    const look = { marker: { color: group.colour }, name: plain(groupLabel(group)) };
    return { type: "bar", x: [...shares.keys()], y: [...shares.values()], ...look };
  });
  const yaxis = axis("Share of the group", { tickformat: ".0%" });
  return { traces, xaxis: axis(name, { dtick: Math.ceil((span + 1) / 10) }), yaxis, key: "" };
}

function cumulative(groups, name) {
  const [low, high] = extent(allPoints(groups));
  const traces = groups.map((group, i) => {
    let passed = 0;
    const values = weighted(group);
    return {
      x: [low, ...values.map(([value]) => value), high],
      y: [0, ...values.map(([, share]) => (passed += share)), 1],
      mode: "lines",
      line: { ...lineOf(group, i), shape: "hv" },
      name: plain(groupLabel(group)),
    };
  });
  const yaxis = axis("Cumulative share", { tickformat: ".0%" });
  const key = "The area between two curves is their earth mover's distance.";
  return { traces, xaxis: axis(name, { range: padded([low, high]) }), yaxis, key };
}

function boxes(groups, name, data) {
  const sparse = isSparse(groups, data);
  const whole = groups.every(({ points, others }) => points.length === others);
  const traces = groups.map((group, i) => ({
    type: "box",
    orientation: "h",
    x: sparse ? group.points : withZeros(group),
    y0: i,
    boxpoints: whole ? "all" : false,
    pointpos: 0,
    jitter: 0.5,
    width: 0.6,
    marker: { color: group.colour, size: 4.5 },
    line: { color: group.colour, width: 1 },
    fillcolor: `${group.colour}20`,
  }));
  const names = groups.map(groupLabel);
  const height = Math.max(CHART_HEIGHT, 22 * groups.length);
  const key = `Boxes span the middle half${whole ? ", and each dot is one value" : ""}.`;
  const yaxis = namedAxis(shorten(data.groupColumn, 40), names);
  if (!sparse) return { traces, xaxis: axis(name), yaxis, height, key };
  const zeros = { y: range(groups.length), x: groups.map(({ zeros, n }) => zeros / n) };
  const marker = { color: groups.map(({ colour }) => colour) };
  return {
    traces: [...traces, { type: "bar", orientation: "h", ...zeros, marker, width: 0.6, xaxis: "x2" }],
    xaxis: axis(`${name}, where not 0`, { domain: [0.34, 1] }),
    xaxis2: axis("Zeros", { domain: [0, 0.25], range: [0, 1], tickvals: [0, 1], tickformat: ".0%", anchor: "y" }),
    yaxis: { ...yaxis, anchor: "x2" },
    height,
    key: `Bars are the shares of zeros. ${key}`,
  };
}
