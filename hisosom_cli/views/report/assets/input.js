// How the mouse, fingers and keys act on the page, whose own functions are in page.js.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.6;
const ZOOM_KEYS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };
const PAN_STEP = 80; // pixels for each key
const DRAG = 6; // pixels that a pointer may slip in a click
const WHEEL_DOUBLING = 300; // pixels of scrolling that double the zoom; a touchpad's pinch sends fewer

const pressed = new Map(); // where each pointer that is down was last seen
let dragged = 0; // how far they have moved since the first went down
let lasso = null; // the outline that is being drawn, in the layout's units

function pointOf(event) {
  const { left, top } = frame.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

function onPress(event) {
  if (!pressed.size) dragged = 0;
  if (!state.tree || event.button) return;
  lasso = rows && !pressed.size && (event.shiftKey || state.drawing) ? [view.toLayout(pointOf(event))] : null;
  pressed.set(event.pointerId, pointOf(event));
  frame.setPointerCapture(event.pointerId);
}

// One pointer pans, or draws an area. Of two, the one that moves also zooms about the other.
function onDrag(event) {
  const [from, to] = [pressed.get(event.pointerId), pointOf(event)];
  const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
  pressed.set(event.pointerId, to);
  dragged += apart(from, to);
  if (dragged <= DRAG) return;
  if (lasso) {
    if (apart(view.toScreen(...lasso.at(-1)), to) > DRAG) lasso.push(view.toLayout(to));
    return point({});
  }
  if (other) view.zoom(apart(to, other) / (apart(from, other) || 1), [0, 1].map((axis) => (from[axis] + other[axis]) / 2));
  view.pan((to[0] - from[0]) / pressed.size, (to[1] - from[1]) / pressed.size);
  cameraMoved();
}

// A stroke that encloses nothing is taken as the diagonal of a box.
function onRelease(event) {
  pressed.delete(event.pointerId);
  const outline = lasso && [...lasso, view.toLayout(pointOf(event))];
  lasso = null;
  if (!outline || event.type === "pointercancel" || (outline.length < 3 && apart(...outline) * view.scale <= DRAG)) return;
  dragged = Infinity; // the click that follows is none
  const [[x0, y0], [x1, y1]] = [outline[0], outline.at(-1)];
  const length = outline.reduce((sum, place, at) => sum + apart(place, outline[Math.max(0, at - 1)]), 0);
  light(rowsInside(length < 1.2 * apart([x0, y0], [x1, y1]) ? boxOf([x0, y0], [x1, y1]) : outline));
}

const boxOf = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

function target(event) {
  const at = pointOf(event);
  const row = view.dotted ? rowAt(view, at) : null;
  const cell = row === null ? view.cellAt(at) : rows.cells[view.depth - 1][row];
  return { at, row: row ?? undefined, cell: cell === null || cell < 0 ? undefined : cell };
}

// Pointing shows a tip and changes nothing else, so the panel stays while the pointer goes to it.
function onPoint(event) {
  if (pressed.has(event.pointerId)) onDrag(event);
  else if (event.pointerType !== "touch") point(target(event));
}

// A click or a tap chooses a node, and another on the chosen node opens its map.
function onClick(event) {
  if (dragged > DRAG) return;
  const found = target(event);
  const { cell, row } = found;
  if (cell === undefined) return;
  const inner = childMap(cell) ?? mapOf[cell]; // in the whole tree, a leaf leads to its own map
  if (cell === state.clicked && inner !== view.map) return open(inner, childMap(cell) ? undefined : cell);
  choose(cell, row);
  state.clicked = cell;
  point(found);
}

// Once the whole tree is in view, the wheel scrolls the page again.
function onWheel(event) {
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
  if (!state.tree) return;
  if (view.zoom(2 ** (-pixels / WHEEL_DOUBLING), pointOf(event)) || pixels < 0 || event.ctrlKey) event.preventDefault();
  cameraMoved();
}

function moveChoice(direction) {
  const cell = view.holds(state.chosen) ? (view.beside(state.chosen, direction) ?? state.chosen) : busiest(view.map);
  choose(cell);
  say(byId("node").innerText.split("\n").slice(0, 12).join(" "));
  if (!state.tree) return;
  view.keepOnScreen(cell);
  cameraMoved();
}

function onMapKey(event) {
  const { key, shiftKey } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (state.tree && key in ARROWS && shiftKey) {
    view.pan(-PAN_STEP * ARROWS[key][0], -PAN_STEP * ARROWS[key][1]);
    cameraMoved();
  } else if (key in ARROWS) moveChoice(ARROWS[key]);
  else if (state.tree && key in ZOOM_KEYS) zoomBy(ZOOM_KEYS[key]);
  else if (key === "Enter" || key === " ") open(view.holds(state.chosen) && childMap(state.chosen));
  else if (key === "Backspace") open(view.map.above);
  else if (key === "a" && rows && state.tree) light(rowsInside(boxOf(view.toLayout([0, 0]), view.toLayout([view.width, view.height]))));
  else return;
  event.preventDefault();
}

// In a box or a menu, keys belong to that. Elsewhere Esc drops the lit rows, and then goes up.
function onPageKey(event) {
  if (event.defaultPrevented || event.target.matches("input, select")) return;
  if (event.key === "Escape") return state.lit ? light(null) : open(view.map.above);
  if (event.key !== "/" || !rows) return;
  event.preventDefault();
  byId("search").select();
}

// Keys and buttons zoom towards the chosen node if it is in view, and else the one nearest the middle.
function zoomBy(factor) {
  const middle = [view.width / 2, view.height / 2];
  const isChosen = mapOf[state.chosen] && view.isOnScreen(state.chosen, 0);
  const cell = factor < 1 ? null : isChosen ? state.chosen : view.best(view.cells, middle, (dx, dy, at) => Math.hypot(dx, dy) * view.sizeOf(at));
  const [x, y] = cell === null ? middle : view.place(cell);
  view.pan((middle[0] - x) / 2, (middle[1] - y) / 2);
  view.zoom(factor, cell === null ? middle : view.place(cell));
  cameraMoved();
}

function listen() {
  frame.onpointerdown = onPress;
  frame.onpointermove = onPoint;
  frame.onpointerup = frame.onpointercancel = onRelease;
  frame.onpointerleave = (event) => event.pointerType === "touch" || point({});
  frame.onclick = onClick;
  frame.onkeydown = onMapKey;
  frame.addEventListener("wheel", onWheel, { passive: false });
  document.onkeydown = onPageKey;
  for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => zoomBy(ZOOM_KEYS[button.dataset.key]);
}
