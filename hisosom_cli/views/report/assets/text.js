// Numbers and commands as text, and elements. Text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const compact = (count) => COMPACT.format(count).replace("K", "k");

// `value` without the digits that are finer than `step`.
function rounded(value, step = Math.abs(value) * 1e-3) {
  if (Number.isNaN(value)) return "none";
  if (Math.abs(value) <= step / 2) return "0";
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1;
  const short = Number(value.toPrecision(Math.min(15, Math.max(1, digits))));
  const plain = Math.abs(short) >= 1e-4 && Math.abs(short) < 1e15;
  return plain ? String(short) : short.toExponential();
}

// Four digits of the value, more where its offset dwarfs the column's range, but no rounding noise.
function valueText(value, column) {
  const unit = columns.unit[column];
  if (image) return rounded(value, unit);
  const noise = Math.abs(value - columns.base[column]) * 1e-5;
  return rounded(value, Math.max(Math.min(Math.abs(value) * 1e-3, unit * 1e-4), noise));
}

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// Opened as a file, the page knows the model's full path. Otherwise it is from the page's folder.
function plotCommand(options) {
  const url = location.protocol === "file:" ? new URL(data.source, location.href).pathname : data.source;
  const bytes = Uint8Array.from(url.match(/%[\da-f]{2}|./gi), (part) => parseInt(part.slice(1), 16) || part.charCodeAt(0));
  const path = shellWord(new TextDecoder().decode(bytes));
  return url.endsWith("/") ? `hisosom -r ${path} plot ${options}` : `hisosom plot --model ${path} ${options}`;
}
