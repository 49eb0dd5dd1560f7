// Save a table as CSV, and a figure as SVG or as PNG at 300 dpi.

const SAVED_DIGITS = 6;
const PNG_SCALE = 300 / 96;
const PNG_HEADER_BYTES = 33;
// A pHYs chunk, with its checksum: 11,811 pixels a metre each way. A canvas writes none.
const PNG_300_DPI = "000000097048597300002e2300002e230178a53f76";

function download(parts, type, name) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  element("a", "", { href, download: name.replace(/[^\p{L}\p{N}._-]+/gu, "-") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// As in the tables that gpudiff writes, an apostrophe keeps a name from running as a formula.
function csvText(text) {
  const formula = /^(\s*[-+=@]|[\t\r])/.test(text) && !/^[-+]\d*\.?\d+$/.test(text);
  return text && `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csvNumber(value) {
  if (Number.isNaN(value)) return "";
  return Number.isInteger(value) ? value : Number(value.toPrecision(SAVED_DIGITS));
}

function saveTable({ columns, matches, noun }) {
  const field = (column, row) => (column.levels ? csvText : csvNumber)(fieldOf(column, row));
  const lines = matches.map((row) => `${columns.map((column) => field(column, row))}\r\n`);
  // Without the byte-order mark, Excel does not read UTF-8.
  const header = `\ufeff${columns.map(({ name }) => csvText(name))}\r\n`;
  download([header, ...lines], "text/csv", `${noun} table.csv`);
}

async function svgOf(figure) {
  const plot = figure.querySelector(".drawing");
  if (!plot) return figure.querySelector("img").src;
  return Plotly.toImage(plot, { format: "svg", width: plot.layout.width, height: plot.layout.height });
}

async function saveSvg(url, name) {
  const body = url.slice(url.indexOf(",") + 1);
  const content = url.startsWith("data:image/svg+xml;base64")
    ? Uint8Array.from(atob(body), (letter) => letter.charCodeAt(0))
    : decodeURIComponent(body);
  download([content], "image/svg+xml", `${name}.svg`);
}

async function savePng(url, name) {
  const image = element("img", "", { src: url });
  await image.decode();
  const [width, height] = [image.width, image.height].map((size) => Math.round(size * PNG_SCALE));
  const canvas = element("canvas", "", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  const resolution = Uint8Array.from(PNG_300_DPI.match(/../g), (byte) => parseInt(byte, 16));
  const parts = [png.slice(0, PNG_HEADER_BYTES), resolution, png.slice(PNG_HEADER_BYTES)];
  download(parts, "image/png", `${name}.png`);
}

function offerSaving(figure) {
  for (const [selector, save] of [[".svg", saveSvg], [".png", savePng]]) {
    figure.querySelector(selector).addEventListener("click", async () => {
      save(await svgOf(figure), shorten(figure.querySelector("figcaption .title").textContent, 80));
    });
  }
  figure.querySelector(".tools").hidden = false;
}
