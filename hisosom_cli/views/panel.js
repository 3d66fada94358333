// The legend and the panel about one node. Text enters the page only as text nodes.

const MOST_VALUES = 64;
const MOST_LEGEND_LABELS = 24;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const entry = (name, ...value) => element("div", "", element("dt", "", name), element("dd", "", ...value));

function labelled(code) {
  const swatch = element("span", "swatch");
  swatch.style.background = labels[code].colour;
  return element("span", "", swatch, element("bdi", "", labels[code].name));
}

function legendOf({ name, ramp, ends, codes }) {
  const parts = [element("span", "quiet", name)];
  if (ends) {
    const bar = element("span", "ramp");
    bar.style.background = `linear-gradient(90deg, ${ramp})`;
    parts.push(element("span", "", ends[0]), bar, element("span", "", ends[1]));
  }
  if (codes) {
    parts.push(...codes.slice(0, MOST_LEGEND_LABELS).sort((a, b) => a - b).map(labelled));
    const more = codes.length - MOST_LEGEND_LABELS;
    if (more > 0) parts.push(element("span", "quiet", `and ${whole(more)} more`));
  }
  return parts;
}

function portrait(cell) {
  const canvas = element("canvas", "");
  [canvas.height, canvas.width] = image.size;
  const picture = new ImageData(canvas.width, canvas.height);
  paintImage(picture, cell, 0, 0);
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

function facts(cell) {
  const [hits, code] = [nodes.hits[cell], nodes.label[cell]];
  const list = element("dl", "facts");
  if (code) {
    list.append(entry("Label", labelled(code), hits ? ` (${nodes.percent[cell]}%)` : ""));
  }
  list.append(entry("Training rows", whole(hits)));
  if (hits) {
    list.append(entry("Distance from its rows", rounded(nodes.error[cell])));
    list.append(entry("Nearest row", String(nodes.example[cell])));
  }
  list.append(entry("Distance from neighbours", rounded(nodes.distance[cell])));
  return list;
}

// The column that colours the map comes first. Of many others, the most unusual are shown.
function shownColumns(cell, mode) {
  const first = typeof mode === "number" ? [mode] : [];
  if (image) return first;
  const rest = columns.names.map((_, column) => column).filter((column) => column !== mode);
  if (columns.names.length > MOST_VALUES) {
    rest.sort((a, b) => Math.abs(storedAt(cell, b)) - Math.abs(storedAt(cell, a)));
  }
  return [...first, ...rest].slice(0, MOST_VALUES);
}

const rootRanges = [];

function valueEntry(cell, column) {
  const value = valueAt(cell, column);
  const [low, high] = (rootRanges[column] ??= extent(root.cells, (at) => valueAt(at, column)));
  const made = entry(columns.names[column], valueText(value, column));
  made.style.setProperty("--part", `${high > low ? (100 * (value - low)) / (high - low) : 0}%`);
  return made;
}

function wayDown(cell, open) {
  const size = counted(nodes.children[cell], "node");
  if (childMap(cell)) {
    const button = element("button", "", `Open its map of ${size}`);
    button.onclick = () => open(childMap(cell));
    return button;
  }
  const text = nodes.children[cell]
    ? `Its map of ${size} is left out. Draw it with hisosom plot --node ${nodes.id[cell]}.`
    : "It has no child map.";
  return element("p", "quiet note", text);
}

// Without `open`, this is the node whose own map is on the screen.
function panelOf(cell, mode, open) {
  const shown = shownColumns(cell, mode);
  const parts = [
    element("h2", "", `Node ${nodes.id[cell]}`),
    element("p", "quiet", `Level ${mapOf[cell].level}${open ? "" : ", the parent of this map"}`),
    image && portrait(cell),
    facts(cell),
    open && wayDown(cell, open),
    element("dl", "values", ...shown.map((column) => valueEntry(cell, column))),
  ];
  if (!image && shown.length < columns.names.length) {
    const text = `The ${shown.length} of ${whole(columns.names.length)} columns that stand out most.`;
    parts.push(element("p", "quiet note", text));
  }
  return parts.filter(Boolean);
}
