// What is on the screen, and the ways in which that changes.

const [frame, menu] = [byId("frame"), byId("column")];
const modeButtons = [...document.querySelectorAll("[data-mode]")];
const viewButtons = [...document.querySelectorAll("[data-view]")];
const FLIGHT = 350; // milliseconds for the camera to reach a map
const SETTLED = 200; // milliseconds of stillness before the address follows the camera

const state = {
  tree: false, // whether the whole tree is shown, or one map
  mode: Object.keys(COLOURINGS)[0],
  chosen: undefined, // the cell in the panel
  held: false, // whether it stays there wherever the pointer goes
  tapped: undefined, // the cell that a second tap opens
  linked: undefined, // the id in the address, if that is not the open map's parent
};
let view;
let legendShown; // the colouring that the legend describes
let [frameRequest, addressTimer] = [0, 0];

const addressFor = (node) => addressOf({ node, tree: state.tree, mode: state.mode });
const record = (step) => journey.record(view.map, addressFor(state.linked ?? view.map.parent), step);

function choose(cell, held = false) {
  Object.assign(state, { chosen: cell, held, tapped: undefined });
  view.mark(byId("marks"), cell);
  byId("node").replaceChildren(...panelOf(cell, state.mode, cell === view.map.parentCell ? null : open, held));
}

function paint() {
  const colours = view.colouring(state.mode);
  view.paint(byId("map"), colours);
  view.mark(byId("marks"), state.chosen);
  if (colours === legendShown) return;
  legendShown = colours;
  const remarks = [
    state.tree && `Level ${view.depth} of ${data.starts.length - 1}`,
    (state.tree ? root : view.map).ribbon && "This long map is wrapped into lines",
  ];
  const notes = remarks.filter(Boolean).map((text) => element("span", "quiet", text));
  byId("legend").replaceChildren(...legendOf(colours), ...notes);
}

function trailTo(map) {
  const link = element("a", "", map === root ? "Root map" : `Node ${map.parent}`);
  link.href = addressFor(map.parent);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(map);
  };
  if (map === view.map) link.setAttribute("aria-current", "page");
  return [...(map.above ? trailTo(map.above) : []), element("li", "", link)];
}

function updateControls() {
  byId("trail").replaceChildren(...trailTo(view.map));
  byId("back").disabled = !view.map.above;
  byId("explorer").classList.toggle("tree", state.tree);
  for (const button of modeButtons) button.setAttribute("aria-pressed", button.dataset.mode === state.mode);
  for (const button of viewButtons) button.setAttribute("aria-pressed", (button.dataset.view === "tree") === state.tree);
  menu.value = typeof state.mode === "number" ? state.mode : "";
  menu.classList.toggle("chosen", typeof state.mode === "number");
  choose(state.chosen, state.held);
}

// Fit the view to the frame and the colouring. The whole tree's camera stays unless it is `reset`.
function rebuild(map = view.map, reset = false) {
  const old = view;
  cancelAnimationFrame(frameRequest);
  view = new (state.tree ? TreeView : MapView)(map, frame, state.mode === "image");
  if (!reset && state.tree && old instanceof TreeView) {
    [view.middle, view.scale] = [old.middle, (view.whole.scale * old.scale) / old.whole.scale];
  }
  updateControls();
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
  };
  cancelAnimationFrame(frameRequest);
  step();
}

// After a pan or a zoom, the open map is the one that the camera has come to.
function cameraMoved() {
  const map = view.focused();
  if (map !== view.map) {
    [view.map, state.linked] = [map, undefined];
    updateControls();
    clearTimeout(addressTimer);
    addressTimer = setTimeout(record, SETTLED, false);
  }
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(paint);
}

// Without a `cell`, the panel gets the node that was opened, on the way down or back.
function show(map, cell) {
  const left = view?.map.above === map ? view.map.parentCell : undefined;
  Object.assign(state, { chosen: cell ?? left ?? map.parentCell ?? busiest(map), held: false });
  state.linked = cell === undefined || childMap(cell) ? undefined : nodes.id[cell];
  byId("message").textContent = "";
  byId("spoken").textContent = `Level ${map.level}: a map of ${counted(map.cells.length, "node")}`;
  if (!(state.tree && view instanceof TreeView)) return rebuild(map, true);
  view.map = map;
  updateControls();
  fly(view.cameraOn(map));
}

function open(map, cell) {
  if (!map) return;
  show(map, cell);
  frame.focus({ preventScroll: true });
  reveal();
  record(true);
}

// On a narrow screen the panel is below the map: bring the map and the panel's top into view.
function reveal() {
  const [map, head] = [frame, byId("node").firstChild].map((part) => part.getBoundingClientRect());
  if (head.top < map.bottom) return;
  const bar = document.querySelector("nav").getBoundingClientRect();
  const top = head.bottom - bar.top < innerHeight - 16 ? bar.top : map.top;
  if (top < 0 || head.bottom > innerHeight) scrollBy(0, top - 8);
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

// Back and Forward change the map alone. A new address or a reload sets everything that it names.
function onAddress(event) {
  const { node, tree, mode } = addressed();
  if (journey.returning) {
    journey.returning = false;
  } else if (event?.state) {
    showAddressed(node);
  } else {
    Object.assign(state, { tree, mode: mode ?? state.mode });
    view = undefined;
    showAddressed(node);
  }
  record(false);
}

function change(wanted) {
  const reset = "tree" in wanted;
  Object.assign(state, wanted);
  rebuild(view.map, reset);
  record(false);
}

for (const button of modeButtons) {
  button.hidden = !(button.dataset.mode in COLOURINGS);
  button.onclick = () => change({ mode: button.dataset.mode });
}
for (const button of viewButtons) button.onclick = () => change({ tree: button.dataset.view === "tree" });
for (const code of document.querySelectorAll("[data-plot]")) code.textContent = plotCommand(code.dataset.plot);
for (const swatch of document.querySelectorAll("[data-cluster]")) {
  swatch.style.background = clusters.kinds.find((kind) => kind?.name === swatch.dataset.cluster)?.colour;
}
columns.names.forEach((name, column) => menu.add(new Option(name, column)));
menu.onchange = () => change({ mode: Number(menu.value) });
byId("back").onclick = () => open(view.map.above);
byId("find").onsubmit = (event) => {
  event.preventDefault();
  const cell = found(byId("wanted").value);
  if (cell !== undefined) open(mapOf[cell], cell);
};
window.onpopstate = onAddress;
matchMedia("(prefers-color-scheme: dark)").onchange = () => rebuild();
listen();
onAddress();
new ResizeObserver(() => {
  if (frame.clientWidth !== view.width || frame.clientHeight !== view.height) rebuild();
}).observe(frame);
