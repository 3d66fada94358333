// Numbers and commands as text, and elements. Text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// On one line, and no longer than `most` letters.
function cut(text, most) {
  const letters = [...text.slice(0, 2 * most + 1).replace(/\s+/g, " ")];
  return letters.length > most ? `${letters.slice(0, most - 1).join("").trimEnd()}…` : letters.join("");
}

const entry = (name, ...value) => element("div", "", element("dt", "", name), element("dd", "", ...value));
const note = (...parts) => element("p", "quiet note", ...parts);

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  [made.type, made.onclick] = ["button", action];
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
// A page from Python has no file to name, and gives the `python` call if there is one.
function commandOf(command, options, python) {
  if (!data.source) return python ?? `hisosom ${command} --model MODEL.h5 ${options}`;
  const url = location.protocol === "file:" ? new URL(data.source, location.href).pathname : data.source;
  const bytes = Uint8Array.from(url.match(/%[\da-f]{2}|./gi), (part) => parseInt(part.slice(1), 16) || part.charCodeAt(0));
  const path = shellWord(new TextDecoder().decode(bytes));
  return url.endsWith("/") ? `hisosom -r ${path} ${command} ${options}` : `hisosom ${command} --model ${path} ${options}`;
}
