// How the mouse, fingers and keys act on the page, whose own functions are in page.js.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.6;
const ZOOM_KEYS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };
const PAN_STEP = 80; // pixels for each key
const DRAG = 6; // pixels that a pointer may slip in a click
const WHEEL_DOUBLING = 300; // pixels of scrolling that double the zoom; a touchpad's pinch sends fewer

const pressed = new Map(); // where each pointer that is down was last seen
let dragged = 0; // how far they have moved since the first went down
let pointerType = "mouse"; // of the last press; not every browser tells this with a click

function pointOf(event) {
  const { left, top } = frame.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

function onPress(event) {
  pointerType = event.pointerType;
  if (!pressed.size) dragged = 0;
  if (!state.tree || event.button) return;
  pressed.set(event.pointerId, pointOf(event));
  frame.setPointerCapture(event.pointerId);
}

// One pointer pans. Of two, the one that moves also zooms about the other.
function onDrag(event) {
  const [from, to] = [pressed.get(event.pointerId), pointOf(event)];
  const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  pressed.set(event.pointerId, to);
  dragged += apart(from, to);
  if (dragged <= DRAG) return;
  if (other) view.zoom(apart(to, other) / (apart(from, other) || 1), [0, 1].map((axis) => (from[axis] + other[axis]) / 2));
  view.pan((to[0] - from[0]) / pressed.size, (to[1] - from[1]) / pressed.size);
  cameraMoved();
}

// The panel keeps the node last pointed at, so that the pointer can go there and use it.
function onPoint(event) {
  if (pressed.has(event.pointerId)) return onDrag(event);
  if (event.pointerType === "touch") return;
  const cell = view.cellAt(pointOf(event));
  frame.classList.toggle("opens", cell !== null && Boolean(childMap(cell)));
  if (cell !== null && cell !== state.chosen && !state.held) choose(cell);
}

// A finger cannot hover, so its first tap only chooses.
function onClick(event) {
  const cell = view.cellAt(pointOf(event));
  if (cell === null || dragged > DRAG) return;
  const acts = !event.shiftKey && (pointerType !== "touch" || cell === state.tapped);
  const target = childMap(cell) ?? mapOf[cell]; // in the whole tree, a leaf leads to its own map
  if (acts && target !== view.map) return open(target, childMap(cell) ? undefined : cell);
  choose(cell, event.shiftKey);
  state.tapped = cell;
  reveal();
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
  byId("spoken").textContent = byId("node").innerText.split("\n").slice(0, 12).join(" ");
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
  else return;
  event.preventDefault();
}

function zoomBy(factor) {
  view.zoom(factor);
  cameraMoved();
}

function listen() {
  frame.onpointerdown = onPress;
  frame.onpointermove = onPoint;
  frame.onpointerup = frame.onpointercancel = (event) => pressed.delete(event.pointerId);
  frame.onclick = onClick;
  frame.onkeydown = onMapKey;
  frame.addEventListener("wheel", onWheel, { passive: false });
  document.onkeydown = (event) => {
    if (event.key === "Escape" && !event.defaultPrevented) open(view.map.above);
  };
  for (const button of byId("zoom").children) button.onclick = () => zoomBy(ZOOM_KEYS[button.dataset.key]);
}
