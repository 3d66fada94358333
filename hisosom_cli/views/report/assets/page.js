// What is on the screen, and the ways in which that changes.

const [frame, menu, panel] = [byId("frame"), byId("column"), byId("node")];
const canvases = ["behind", "unlit", "map", "names"].map(byId);
const modeButtons = [...document.querySelectorAll("[data-mode]")];
const viewButtons = [...document.querySelectorAll("[data-view]")];
const FLIGHT = 350; // milliseconds for the camera to reach a map
const SETTLED = 200; // milliseconds of stillness before the address and the scale follow the camera
const TYPING = 150; // and before a search follows the box

const state = {
  tree: USUAL.tree, // whether the whole tree is shown, or one map
  mode: USUAL.mode,
  chosen: undefined, // the cell in the panel
  row: undefined, // the row that was clicked, on the map or in a list
  clicked: undefined, // the cell that another click opens
  lit: null, // the choice of rows that stands out: a search, an area or a category
  drawing: false, // whether a drag draws an area
  linked: undefined, // the id in the address, if that is not the open map's parent
};
let view;
let colours; // the colouring on the screen, which the legend describes
let [frameRequest, settleTimer, searchTimer] = [0, 0, 0];

const addressFor = (node) => addressOf({ node, tree: state.tree, mode: state.mode, query: state.lit?.query });
const say = (text) => (byId("spoken").textContent = text);

function record(step) {
  const { parent: node, level } = view.map;
  journey.record({ tree: state.tree, node, level }, addressFor(state.linked ?? node), step);
}

// Mark a cell or a row that is pointed at. With a place `at`, a tip says what it is.
function point({ cell, row, at }) {
  const marked = [row, state.row].filter((index) => index !== undefined);
  view.mark(byId("marks"), { chosen: state.chosen, pointed: cell, marked, outline: lasso ?? state.lit?.outline });
  const [tip, lines] = [byId("tip"), at ? tipOf({ cell, row }) : []];
  tip.replaceChildren(...lines);
  tip.hidden = !lines.length;
  if (tip.hidden) return;
  tip.style.left = `${Math.max(0, Math.min(at[0] + 14, view.width - tip.offsetWidth))}px`;
  tip.style.top = `${at[1] > tip.offsetHeight + 20 ? at[1] - tip.offsetHeight - 16 : at[1] + 22}px`;
}

function updatePanel() {
  const { chosen, lit, mode, row } = state;
  const parts = chosen !== undefined ? nodePanel(chosen, mode, chosen === view.map.parentCell, row) : lit ? choicePanel(lit) : contentsPanel();
  const hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren(...parts);
  [panel.scrollTop, panel.dataset.node] = [0, nodes.id[chosen] ?? ""];
  if (hadFocus) panel.focus({ preventScroll: true });
  point({});
}

function choose(cell, row) {
  Object.assign(state, { chosen: cell, row, clicked: undefined });
  updatePanel();
}

// Make a choice of rows stand out and list them, or with null show all rows again.
function light(choice) {
  Object.assign(state, { lit: choice, drawing: false });
  if (!choice?.query) byId("search").value = "";
  if (choice) {
    choice.cells = new Uint32Array(mapOf.length); // how many of them each cell has
    for (const cells of rows?.cells ?? []) for (const index of choice.indices) choice.cells[cells[index]] += cells === rows.cells[mapOf[cells[index]]?.level - 1];
    if (!rows) choice.cells = nodes.cluster.map((code) => code === choice.filter[1] + 1);
    choice.most = extent(root.cells, (cell) => choice.cells[cell])[1];
    say(`${choice.title}: ${rows ? counted(choice.total ?? choice.indices.length, "row") : "shown on the map"}`);
  }
  Object.assign(state, { chosen: choice || rows ? undefined : busiest(view.map), row: undefined, clicked: undefined });
  updateControls();
  paint();
  record(false);
}

function search() {
  clearTimeout(searchTimer);
  const query = byId("search").value.trim();
  if (query !== (state.lit?.query ?? "")) light(query ? rowsMatching(query) : null);
}

// Bring a listed row into view. The list stays as it is.
function goToRow(index) {
  state.row = index;
  const place = [rows.x[index], rows.y[index]];
  if (view.dotted && !view.isInFrame(view.toScreen(...place), -20)) fly({ middle: place, scale: view.scale });
  point({});
}

function recolour() {
  colours = view.colouring(state.mode);
  const remarks = [
    state.tree && !view.dotted && `Level ${view.depth} of ${data.starts.length - 1}`,
    (state.tree ? root : view.map).ribbon && "This long map is wrapped into lines",
  ];
  const notes = remarks.filter(Boolean).map((text) => element("span", "quiet", text));
  const listed = !(colours.ofRegions && state.tree); // there, regions are named on the map
  if (!byId("legend").contains(document.activeElement) || colours.name !== byId("legend").dataset.name) {
    byId("legend").replaceChildren(...(listed ? legendOf(colours) : []), ...notes);
    byId("legend").dataset.name = colours.name;
  }
}

function paint() {
  if (state.tree && colours.depth !== view.depth) recolour();
  view.paint(canvases, colours, state.lit);
  point({});
}

// Once the camera has stopped, the scale spans what is in view, and the address names it.
function settle() {
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => {
    if (!colours.rowFill && !colours.ofRegions) {
      recolour();
      view.paint(canvases, colours, state.lit);
    }
    record(true);
  }, SETTLED);
}

function trailTo(map) {
  const link = element("a", "", map === root ? "Root map" : `Node ${map.parent}`);
  if (map !== root && nameOf(map.parentCell)) link.append(element("bdi", "quiet", ` ${cut(nameOf(map.parentCell), 30)}`));
  link.href = addressFor(map.parent);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(map);
  };
  if (map === view.map) link.setAttribute("aria-current", "page");
  return [...(map.above ? trailTo(map.above) : []), element("li", "", link)];
}

function updateTrail() {
  byId("trail").replaceChildren(...trailTo(view.map));
  byId("back").disabled = !view.map.above;
}

function updateControls() {
  updateTrail();
  byId("explorer").classList.toggle("tree", state.tree);
  for (const button of modeButtons) button.setAttribute("aria-pressed", button.dataset.mode === state.mode);
  for (const button of viewButtons) button.setAttribute("aria-pressed", (button.dataset.view === "tree") === state.tree);
  byId("explorer").dataset.mode = byId("clusters").dataset.mode = state.mode;
  byId("explorer").classList.toggle("lit", Boolean(state.lit && view.dotted));
  byId("area").setAttribute("aria-pressed", state.drawing);
  menu.value = state.mode;
  menu.classList.toggle("chosen", menu.selectedIndex > 0);
  if (menu.selectedIndex < 0) menu.selectedIndex = 0;
  updatePanel();
}

// Fit the view to the frame and the colouring. The whole tree's camera stays unless it is `reset`.
function rebuild(map = view.map, reset = false, keepsPanel = false) {
  const old = view;
  cancelAnimationFrame(frameRequest);
  view = new (state.tree ? TreeView : MapView)(map, frame, state.mode === "image");
  if (!reset && state.tree && old instanceof TreeView) {
    [view.middle, view.scale] = [old.middle, (view.whole.scale * old.scale) / old.whole.scale];
  }
  frame.style.background = view.theme.card; // a print has the colours that the canvas was painted for
  if (!keepsPanel) updateControls();
  recolour();
  paint();
}

// Zoom at an even rate, and move so that the place which both cameras share stands still.
function fly(to) {
  const [from, start] = [{ scale: view.scale, middle: view.middle }, performance.now()];
  const instant = matchMedia("(prefers-reduced-motion: reduce)").matches;
  const step = () => {
    const time = instant ? 1 : Math.min(1, (performance.now() - start) / FLIGHT);
    const eased = time * time * (3 - 2 * time);
    view.scale = from.scale * (to.scale / from.scale) ** eased;
    const zooms = Math.abs(from.scale / to.scale - 1) > 0.01;
    const part = zooms ? (1 / view.scale - 1 / from.scale) / (1 / to.scale - 1 / from.scale) : eased;
    view.middle = from.middle.map((at, axis) => at + part * (to.middle[axis] - at));
    paint();
    if (time < 1) frameRequest = requestAnimationFrame(step);
    else settle();
  };
  cancelAnimationFrame(frameRequest);
  step();
}

// After a pan or a zoom, the open map is the one that the camera has come to.
function cameraMoved() {
  const map = view.focused(state.chosen);
  if (map !== view.map) {
    [view.map, state.linked] = [map, undefined];
    updateTrail();
  }
  settle();
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(paint);
}

// Without a `cell`, the panel gets the node that was opened, on the way down or back.
function show(map, cell) {
  const left = view?.map.above === map ? view.map.parentCell : undefined;
  Object.assign(state, { chosen: cell ?? left ?? map.parentCell ?? (rows ? undefined : busiest(map)), row: undefined, clicked: undefined });
  state.linked = cell === undefined || childMap(cell) ? undefined : nodes.id[cell];
  byId("message").textContent = "";
  say(`Level ${map.level}: a map of ${counted(map.cells.length, "node")}`);
  if (!(state.tree && view instanceof TreeView)) return rebuild(map, true);
  view.map = map;
  updateControls();
  fly(view.cameraOn(map));
}

function open(map, cell) {
  if (!map) return;
  show(map, cell);
  frame.focus({ preventScroll: true });
  if (frame.getBoundingClientRect().top < 0) byId("stage").scrollIntoView();
  record(true);
}

// The cell of the node that `text` names. Where there is none, a message says why.
function found(text) {
  const id = /^\s*\d[\d,]*\s*$/.test(text) ? Number(text.replaceAll(",", "")) : Infinity;
  const [cell, level] = [cellOf(id), data.starts.findIndex((start) => start > id)];
  if (cell !== undefined) return cell;
  byId("message").textContent =
    level < 0
      ? `There is no node ${text}. The ids run from 0 to ${data.starts.at(-1) - 1}.`
      : `Node ${id} is at level ${level}, but is left out of this page to keep it small.`;
}

// An id opens that node's child map, or without one shows the node in its own map.
function showAddressed(node) {
  const cell = node === null ? undefined : found(node);
  const message = byId("message").textContent;
  if (cell === undefined) show(root);
  else if (childMap(cell)) show(childMap(cell));
  else show(mapOf[cell], cell);
  if (cell === undefined && node !== null) byId("message").textContent = message;
}

// Back and Forward change the map and the view. A new address or a reload sets all that it names.
function onAddress(event) {
  const { node, tree, mode, query } = addressed();
  if (journey.returning) {
    journey.returning = false;
  } else {
    if (!event?.state || tree !== state.tree) view = undefined;
    Object.assign(state, { tree, mode: event?.state ? state.mode : (mode ?? state.mode) });
    showAddressed(node);
    if (rows && !event?.state) byId("search").value = query;
    if (rows && !event?.state) search();
  }
  record(false);
}

function change(wanted) {
  const reset = "tree" in wanted;
  Object.assign(state, wanted);
  rebuild(view.map, reset);
  record(reset);
}

function addOptions(label, options) {
  const group = Object.assign(element("optgroup", "", ...options), { label });
  if (options.length) menu.append(group);
}

for (const choice of modeButtons) {
  choice.hidden = !(choice.dataset.mode in COLOURINGS);
  choice.onclick = () => change({ mode: choice.dataset.mode });
}
for (const choice of viewButtons) choice.onclick = () => change({ tree: choice.dataset.view === "tree" });
for (const code of document.querySelectorAll("[data-plot]")) code.textContent = commandOf("plot", code.dataset.plot);
for (const link of document.querySelectorAll("[data-cluster]")) {
  const code = Number(link.dataset.cluster) + 1;
  link.firstChild.style.background = clusters[code].colour;
  link.onclick = () => {
    change({ mode: "cluster" });
    light(rowsOfCluster(code));
    byId("explorer").scrollIntoView();
    panel.focus({ preventScroll: true });
  };
}
addOptions("Each row's own", rows?.kept.map(({ name }) => new Option(cut(name, 80), `kept:${name}`)) ?? []);
addOptions("The nodes' values", columns.names.map((name, column) => new Option(name, column)));
menu.onchange = () => change({ mode: menu.value in COLOURINGS ? menu.value : Number(menu.value) });
byId("back").onclick = () => open(view.map.above);
byId("find").onsubmit = (event) => {
  event.preventDefault();
  const cell = found(byId("wanted").value);
  if (cell !== undefined) open(mapOf[cell], cell);
};
byId("search").oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(search, TYPING);
};
byId("search").onkeydown = ({ key }) => {
  if (key === "Escape") byId("search").value = "";
  if (key === "Escape" || key === "Enter") search();
  if (key === "Enter") panel.focus({ preventScroll: true }); // which on a phone also closes the keyboard
};
byId("area").onclick = () => {
  state.drawing = !state.drawing;
  byId("area").setAttribute("aria-pressed", state.drawing);
};
document.body.classList.toggle("with-rows", Boolean(rows));
window.onpopstate = onAddress;
matchMedia("(prefers-color-scheme: dark)").onchange = () => matchMedia("print").matches || rebuild();
listen();
onAddress();
new ResizeObserver(() => {
  const resized = frame.clientWidth !== view.width || frame.clientHeight !== view.height;
  if (resized && !matchMedia("print").matches) rebuild(view.map, false, true);
}).observe(frame);
