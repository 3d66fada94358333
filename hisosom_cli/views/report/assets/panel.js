// The legend, and the panel about one node.

const MOST_VALUES = 64;
const MOST_LEGEND_KINDS = 24;

const entry = (name, ...value) => element("div", "", element("dt", "", name), element("dd", "", ...value));
const note = (...parts) => element("p", "quiet note", ...parts);

function swatched({ name, colour }) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  return element("span", "", swatch, element("bdi", "", name));
}

function legendOf({ name, ramp, ends, kinds, codes, none, masked }) {
  const parts = [element("span", "quiet", name)];
  if (ends) {
    const bar = element("span", "ramp");
    bar.style.background = `linear-gradient(90deg, ${ramp})`;
    parts.push(element("span", "scale", ends[0], bar, ends[1]));
  }
  if (codes) {
    const shown = codes.slice(0, MOST_LEGEND_KINDS).sort((a, b) => a - b);
    parts.push(...shown.map((code) => swatched(kinds[code])));
    if (codes.length > shown.length) parts.push(element("span", "quiet", `and ${whole(codes.length - shown.length)} more`));
  }
  if (none) parts.push(swatched({ name: none, colour: "var(--empty)" }));
  if (masked) parts.push(swatched({ name: "masked", colour: `rgb(${palette.slice(-3)})` }));
  return parts;
}

function portrait(cell) {
  const canvas = imageSheet([cell], 1);
  canvas.style.aspectRatio = 1 / imageHeight();
  canvas.style.width = `min(100%, ${200 / imageHeight()}px)`;
  return canvas;
}

function facts(cell) {
  const [hits, code] = [nodes.hits[cell], nodes.label[cell]];
  const list = element("dl", "facts");
  if (clusters) list.append(entry("Cluster", swatched(clusters.kinds[clusterOf(cell)])));
  if (code) list.append(entry("Label", swatched(labels[code]), nodes.percent[cell] ? ` (${nodes.percent[cell]}%)` : ""));
  list.append(entry("Training rows", whole(hits)), entry("Share of all rows", percent(nodes.mass[cell])));
  if (hits) {
    list.append(entry("Distance from its rows", rounded(nodes.error[cell])));
    list.append(entry("Example row", String(nodes.example[cell])));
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
  const [name, kinds] = [columns.names[column], columns.categories[column]];
  if (kinds) return entry(name, swatched(kinds[storedAt(cell, column)]));
  const value = valueAt(cell, column);
  const [low, high] = (rootRanges[column] ??= extent(root.cells, (at) => valueAt(at, column)));
  const made = entry(name, valueText(value, column));
  made.style.setProperty("--part", `${high > low ? (100 * (value - low)) / (high - low) : 0}%`);
  return made;
}

function values(cell, mode) {
  const shown = shownColumns(cell, mode);
  if (!shown.length) return [];
  const all = columns.names.length;
  const some = `Of this page's ${whole(all)} columns, the ${shown.length} in which it stands out most`;
  const which = image || shown.length === all ? "Its values" : some;
  return [
    note(`${which}, in the data's units. A bar runs from the root map's lowest value to its highest.`),
    element("dl", "values", ...shown.map((column) => valueEntry(cell, column))),
  ];
}

function wayDown(cell, open) {
  const [id, size] = [nodes.id[cell], counted(nodes.children[cell], "node")];
  if (childMap(cell)) {
    const button = element("button", "", `Open its map of ${size}`);
    button.onclick = () => open(childMap(cell));
    return button;
  }
  if (!nodes.children[cell]) return note("It has no child map.");
  const command = element("code", "", plotCommand(`--node ${id} -o node-${id}.png`));
  return note(`Its map of ${size} is left out of this page. To draw it: `, command);
}

// Without `open`, this is the node whose own map is open.
function panelOf(cell, mode, open, held) {
  const about = [`Level ${mapOf[cell].level}`, !open && "the parent of this map", held && "held until the next click"];
  const head = [element("h2", "", `Node ${nodes.id[cell]}`), element("p", "quiet", about.filter(Boolean).join(", "))];
  if (open) head.push(wayDown(cell, open));
  return [element("div", "head", ...head), ...(image ? [portrait(cell)] : []), facts(cell), ...values(cell, mode)];
}
