// Numbers and names as text. A name is only ever set as text, or escaped for Plotly.

const SHOWN_LETTERS = 200;
const byName = new Intl.Collator("en", { numeric: true }).compare;

const count = (n) => n.toLocaleString("en");
const range = (n) => Array.from({ length: n }, (_, i) => i);
const sum = (values) => values.reduce((total, value) => total + value, 0);

function formatNumber(value, decimals) {
  if (Number.isNaN(value)) return "";
  if (decimals) return value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "");
  const size = Math.abs(value);
  if (size < 1e7 && (size > 999 || Number.isInteger(value))) return value.toFixed(0);
  return size < 1e-3 || size >= 1e7 ? value.toExponential(2) : value.toPrecision(3);
}

function shorten(text, limit) {
  const half = (limit - 1) >> 1;
  const letters = [...text];
  if (letters.length <= limit) return text;
  return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}

function firstNames(names, limit) {
  const more = names.length - limit;
  return names.slice(0, limit).join(", ") + (more > 0 ? ` and ${count(more)} more` : "");
}

// Plotly reads a little HTML in any text, and mathematics between dollar signs.
const plain = (text) => text.replace(/[&<>$]/g, (letter) => `&#${letter.charCodeAt(0)};`);

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}
