// Undo encodings.py: the values of one row's features, in each of its groups.

const MISSING = 255;

// For each group: its name, colour and size, and `decode` of each of the row's features.
function groupsOf(held, row, decode) {
  const width = held.ends.length / held.part.length;
  const features = [...held.ends.subarray(row * width, (row + 1) * width)];
  const part = held.part[row];
  return held.parts[part].map((number, place) => {
    const group = held.groups[number];
    const points = group.codes.length / group.features.length;
    const values = features.map((feature) => {
      const at = group.features.indexOf(feature);
      const codes = [...group.codes.subarray(at * points, (at + 1) * points)];
      return decode(group, at, codes, (code) => group.low[at] + group.step[at] * code);
    });
    return { name: group.name, size: group.size, colour: held.colours[part][place], values };
  });
}

// `points` stand for the `others`, which are the values that are not 0.
function decodeDistribution(group, at, steps, valueOf) {
  let code = 0;
  const [zeros, others] = [group.zeros[at], group.others[at]];
  const points = steps.slice(0, others).map((step) => valueOf((code += step)));
  return { zeros, others, points, n: zeros + others };
}

function decodeSamples(_group, _at, codes, valueOf) {
  return codes.map((code) => (code === MISSING ? NaN : valueOf(code)));
}

function notDrawn({ drawn }) {
  if (!drawn) return "The values could no longer be read when this page was made.";
  return `To stay small, the page holds the values of only the first ${count(drawn)} rows.`;
}
