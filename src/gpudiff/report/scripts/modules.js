// The chosen module's members, and their correlations in each group.

const NO_CORRELATION = -128;
const DIVERGING = [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]];
const [HEATMAP_PIXELS, NAME_PIXELS, NAME_SIZE] = [500, 10, 8];

function explore({ main, features }, { heatmaps }) {
  const figure = document.getElementById("chosen");
  main?.onChoose(figure, (row) => {
    const [title, size] = [main.title(row), main.value("size", row)];
    const member = (name) => element("button", name, { onclick: () => find(features, name, features.box) });
    const list = document.getElementById("members");
    list.querySelector("p").textContent = `The ${count(size)} members of ${title}, most changed first:`;
    list.querySelector("div").replaceChildren(...main.value("members", row).split("; ").map(member));
    const heatmap = heatmaps[row];
    if (!heatmap) return withoutChart(figure, title, notDrawn({ drawn: heatmaps.filter(Boolean).length }));
    drawHeatmaps(figure, heatmap);
    const shown = new Set([...heatmap.rows, ...heatmap.columns]).size;
    const which = shown < size ? "its most changed members" : "its members";
    caption(figure, title, `${verdict(main, row)} The correlations of ${which}, in each group. Those that run against the others come last.`);
  });
  if (!main || !features) return;
  features.box.classList.add("choosable");
  features.addEventListener("choose", ({ detail: { row, byReader } }) => {
    if (byReader) find(main, features.value("feature", row), document.getElementById("results"));
  });
}

function find(table, name, place) {
  table.searchFor(name);
  place.scrollIntoView({ block: "nearest" });
}

// Up to three groups to a line, with the members named at the left.
function drawHeatmaps(figure, { rows, columns, groups, percents }) {
  const lines = Math.ceil(groups.length / 3);
  const perLine = Math.ceil(groups.length / lines);
  const lineHeight = Math.max(HEATMAP_PIXELS / perLine, NAME_PIXELS * rows.length);
  // Names are most of the time that drawing takes, so the rows' are not repeated.
  const namedBelow = `${rows}` !== `${columns}`;
  // Left to find the margins, Plotly would draw everything twice.
  const room = (names) => 8 + Math.max(...names.map((name) => textWidth(name, NAME_SIZE)));
  const margin = { l: room(rows), r: 60, t: 24, b: namedBelow ? room(columns) : 8, autoexpand: false };
  const layout = { height: margin.t + lineHeight * lines + margin.b, margin, annotations: [] };
  const look = { tickfont: { size: NAME_SIZE }, showline: false, automargin: false };
  const traces = groups.map((group, place) => {
    const [line, side, id] = [Math.floor(place / perLine), place % perLine, place ? place + 1 : ""];
    const across = [side / perLine, (side + 0.96) / perLine];
    const down = [1 - (line + 1) / lines, 1 - (line + (lines > 1 ? 0.08 : 0)) / lines];
    const x = { domain: across, anchor: `y${id}`, range: [-0.5, columns.length - 0.5], tickangle: -90 };
    const y = { domain: down, anchor: `x${id}`, showticklabels: !side };
    layout[`xaxis${id}`] = namedAxis("", columns, { ...look, ...x, showticklabels: namedBelow && line === lines - 1 });
    layout[`yaxis${id}`] = namedAxis("", rows, { ...look, ...y });
    const above = { xref: `x${id} domain`, yref: `y${id} domain`, x: 0.5, y: 1, yanchor: "bottom" };
    layout.annotations.push({ text: plain(group), font: { size: 26 / perLine }, showarrow: false, ...above });
    const z = rows.map((_, i) => {
      const start = (place * rows.length + i) * columns.length;
      const own = percents.subarray(start, start + columns.length);
      return Array.from(own, (percent) => (percent === NO_CORRELATION ? null : percent / 100));
    });
    const hovertext = rows.map((a, i) => columns.map((b, j) => plain(`${a} & ${b}: r = ${z[i][j]}`)));
    const axes = { xaxis: `x${id}`, yaxis: `y${id}`, coloraxis: "coloraxis" };
    return { type: "heatmap", z, hovertext, hoverinfo: "text", ...axes };
  });
  const colorbar = { title: { text: "r" }, thickness: 10, outlinewidth: 0, dtick: 0.5 };
  drawChart(figure, traces, { ...layout, coloraxis: { cmin: -1, cmax: 1, colorscale: DIVERGING, colorbar } });
}
