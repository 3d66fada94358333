// The legend, the tip at the pointer, and the panel beside the map.

const MOST_VALUES = 64;
const MOST_LEGEND_KINDS = 24;

function swatched({ name, colour }) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  return element("span", "", swatch, element("bdi", "", name));
}

// One colour can mean a cluster and also a label, so only the colouring in use shows its swatches.
const named = (kind, shown) => (shown ? swatched(kind) : element("bdi", "", kind.name));

function legendOf({ name, ramp, ends, kinds, codes, none, masked, highest, rowsOf }) {
  const parts = [element("span", "quiet", name)];
  if (ends) {
    const bar = element("span", "ramp");
    bar.style.background = `linear-gradient(90deg, ${ramp})`;
    parts.push(element("span", "scale", ends[0], bar, ends[1]));
  }
  if (codes) {
    const shown = codes.slice(0, MOST_LEGEND_KINDS).sort((a, b) => a - b);
    const item = (code) => (rowsOf ? button("plain", () => light(rowsOf(code)), swatched(kinds[code])) : swatched(kinds[code]));
    parts.push(...shown.map(item));
    if (codes.length > shown.length) parts.push(element("span", "quiet", `and ${whole(codes.length - shown.length)} more`));
  }
  if (highest) parts.push(button("link", () => open(mapOf[highest.cell], highest.cell), `Highest: node ${nodes.id[highest.cell]}, ${highest.text}`));
  if (none) parts.push(swatched({ name: none, colour: "var(--empty)" }));
  if (masked) parts.push(swatched({ name: "masked", colour: `rgb(${palette.slice(-3)})` }));
  return parts;
}

function portrait(cell) {
  const canvas = imageSheet([cell], 1);
  canvas.style.aspectRatio = 1 / imageHeight();
  canvas.style.width = `min(100%, ${200 / imageHeight()}px)`;
  if (!image.geo) return [canvas];
  const reading = element("p", "quiet reading", "Point at the field to read its value.");
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
    const [[height, width], [low, high]] = [image.size, image.range];
    const down = Math.min(height - 1, Math.floor((height * offsetY) / canvas.clientHeight));
    const across = Math.min(width - 1, Math.floor((width * offsetX) / canvas.clientWidth));
    const [byte, step] = [pixels[(cell * height + down) * width + across], (high - low) / 254];
    const value = byte === 255 ? "masked" : `${rounded(low + byte * step, step)} ${image.geo.units}`;
    reading.textContent = `${geoText(down * image.shrink, across * image.shrink)}: ${value}`;
  };
  return [canvas, reading];
}

function facts(cell, mode) {
  const [hits, code] = [nodes.hits[cell], nodes.label[cell]];
  const list = element("dl", "facts");
  if (clusters) list.append(entry("Cluster", named(clusters[clusterOf(cell)], mode === "cluster")));
  if (code) list.append(entry("Label", named(labels[code], mode === "label"), nodes.percent[cell] ? ` (${nodes.percent[cell]}%)` : ""));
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

function valueEntry(cell, column, mode) {
  const [name, kinds] = [columns.names[column], columns.categories[column]];
  if (kinds) return entry(name, named(kinds[storedAt(cell, column)], mode === column));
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
    element("dl", "values", ...shown.map((column) => valueEntry(cell, column, mode))),
  ];
}

function wayDown(cell) {
  const [id, size] = [nodes.id[cell], counted(nodes.children[cell], "node")];
  if (childMap(cell)) return button("", () => open(childMap(cell)), `Open its map of ${size}`);
  if (!nodes.children[cell]) return note("It has no child map.");
  const command = element("code", "", commandOf("plot", `--node ${id} -o node-${id}.png`));
  return note(`Its map of ${size} is left out of this page. To draw it: `, command);
}

const heading = (title, ...about) => [element("h2", "", element("bdi", "", title)), element("p", "quiet", ...about)];

// `isOpen` says that this node's own map is the open one, and `row` is one that was clicked in it.
function nodePanel(cell, mode, isOpen, row) {
  const [id, name] = [`Node ${nodes.id[cell]}`, nameOf(cell)];
  const about = [name && id, `level ${mapOf[cell].level}`, isOpen && "the parent of this map"];
  const head = [...heading(name || id, about.filter(Boolean).join(", ")), ...(isOpen ? [] : [wayDown(cell)])];
  const [details, list] = [[facts(cell, mode), ...values(cell, mode)], rowList(rowsOfNode(cell))];
  const clicked = row === undefined ? [] : [element("ol", "rows clicked", rowItem(row))];
  const body = rows ? [element("details", "about", element("summary", "", "About this node"), ...details), ...list] : [details[0], ...list, ...details.slice(1)];
  return [...clicked, element("div", "head", ...head), ...(image ? portrait(cell) : []), ...body];
}

const choicePanel = (choice) => [
  element("div", "head closable", ...heading(choice.title), button("link", () => light(null), "Clear")),
  ...rowList(choice),
];

// What the panel shows until something is chosen: the coarsest regions, the largest first.
function contentsPanel() {
  const sizes = regions.topNames.map(() => 0);
  for (const cell of root.cells) sizes[regionOf(cell)] += rows.nodeRows[nodes.id[cell]];
  const items = [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]).map((top) => {
    const parts = [named(regionKinds[top + 1], state.mode === "region"), element("span", "quiet", whole(sizes[top]))];
    return element("li", "", button("plain", () => light(rowsOfRegion(top + 1)), ...parts));
  });
  const about = "Each point is a row, and alike rows lie together. Zoom in for finer names, and click for the rows.";
  const sample = `The points and lists are a fair sample of ${whole(rows.count)} rows. Names and counts come from all.`;
  return [...heading(counted(rows.total, "row"), about), ...(isSample ? [commandNote(sample)] : []), element("ol", "contents", ...items)];
}

function tipOf({ cell, row }) {
  const lines = row === undefined ? [] : [element("p", "", element("bdi", "", rowText(row))), element("p", "quiet", rowRemark(row))];
  if (cell === undefined) return lines;
  const count = rows ? counted(rows.nodeRows[nodes.id[cell]], "row") : counted(nodes.hits[cell], "training row");
  const { mode } = state;
  const value = mode === "error" || mode === "distance" ? `${mode} ${rounded(nodes[mode][cell])}` : typeof mode === "number" && valueEntry(cell, mode).lastChild.textContent;
  const again = cell === state.clicked && childMap(cell) && childMap(cell) !== view.map && "once more to open it";
  const about = [`Node ${nodes.id[cell]}`, count, value, again].filter(Boolean).join(" · ");
  return [...lines, element("p", "node", element("strong", "", element("bdi", "", nameOf(cell))), element("span", "quiet", about))];
}
