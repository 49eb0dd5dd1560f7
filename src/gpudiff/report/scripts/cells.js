// Undo encodings.py: the values of one row's features, in each of its groups.

const MISSING = 255;

// For each group: its name, colour and size, and `decode` of each of the row's features.
function groupsOf(cells, row, decode) {
  const width = cells.ends.length / cells.part.length;
  const features = [...cells.ends.subarray(row * width, (row + 1) * width)];
  const part = cells.part[row];
  return cells.parts[part].map((number, place) => {
    const cell = cells.cells[number];
    const points = cell.codes.length / cell.features.length;
    const values = features.map((feature) => {
      const at = cell.features.indexOf(feature);
      const codes = [...cell.codes.subarray(at * points, (at + 1) * points)];
      return decode(cell, at, codes, (code) => cell.low[at] + cell.step[at] * code);
    });
    return { name: cell.name, size: cell.size, colour: cells.colours[part][place], values };
  });
}

// `points` stand for the `others`, which are the values that are not 0.
function decodeDistribution(cell, at, steps, valueOf) {
  let code = 0;
  const [zeros, others] = [cell.zeros[at], cell.others[at]];
  const points = steps.slice(0, others).map((step) => valueOf((code += step)));
  return { zeros, others, points, n: zeros + others };
}

function decodeSamples(_cell, _at, codes, valueOf) {
  return codes.map((code) => (code === MISSING ? NaN : valueOf(code)));
}

function notDrawn({ drawn }) {
  if (!drawn) return "The values could no longer be read when this page was made.";
  return `To stay small, the page holds the values of only the first ${count(drawn)} rows.`;
}
