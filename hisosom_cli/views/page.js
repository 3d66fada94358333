// What is on the screen, and how the pointer and the keys change it.

const byId = (id) => document.getElementById(id);
const [frame, menu] = [byId("frame"), byId("column")];
const buttons = [...document.querySelectorAll("[data-mode]")];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let mode = image ? "image" : labels.length > 1 ? "label" : "distance";
let board;
let chosen; // the cell in the panel
let held; // the cell that it returns to when the pointer is on none

const addressOf = (map) => (map === root ? "#root" : `#node=${map.parent}`);
const addressed = () => maps.get(Number(/^#node=(\d+)$/.exec(location.hash)?.[1])) ?? root;
const busiest = (map) => map.cells.reduce((a, b) => (nodes.hits[b] > nodes.hits[a] ? b : a));

function choose(cell) {
  chosen = cell;
  board.mark(byId("marks"), cell);
  byId("node").replaceChildren(...panelOf(cell, mode, mapOf[cell] === board.map ? open : null));
}

function paint() {
  const colours = colouring(board.map, mode);
  board.paint(byId("map"), colours);
  byId("legend").replaceChildren(...legendOf(colours));
  if (board.map.ribbon) byId("legend").append(element("span", "quiet", "This long map is wrapped into lines."));
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.mode === mode);
  menu.value = typeof mode === "number" ? mode : "";
  menu.classList.toggle("chosen", typeof mode === "number");
  choose(chosen);
}

function trailTo(map) {
  const link = element("a", "", map === root ? "Root map" : `Node ${map.parent}`);
  link.href = addressOf(map);
  if (map === board.map) link.setAttribute("aria-current", "page");
  return [...(map.above ? trailTo(map.above) : []), element("li", "", link)];
}

function show(map) {
  // On the way back, the node that was opened is the one in hand.
  const left = board?.map.above === map ? cellOf.get(board.map.parent) : undefined;
  chosen = held = left ?? cellOf.get(map.parent) ?? busiest(map);
  board = new Board(map, frame);
  byId("trail").replaceChildren(...trailTo(map));
  byId("back").disabled = !map.above;
  byId("spoken").textContent = `Level ${map.level}: a map of ${counted(map.cells.length, "node")}`;
  paint();
}

// The address names the map, so the browser's own Back works, and a map can be linked to.
function open(map) {
  if (!map) return;
  show(map);
  location.hash = addressOf(map);
  frame.focus({ preventScroll: true });
}

function pointedAt(event) {
  const { left, top } = frame.getBoundingClientRect();
  return board.cellAt([event.clientX - left, event.clientY - top]);
}

function onPoint(event) {
  if (event.pointerType === "touch") return;
  const cell = pointedAt(event);
  frame.classList.toggle("opens", cell !== null && Boolean(childMap(cell)));
  if ((cell ?? held) !== chosen) choose(cell ?? held);
}

// A finger cannot hover, so its first tap only chooses.
function onClick(event) {
  const cell = pointedAt(event);
  if (cell === null) return;
  const opens = childMap(cell) && !event.shiftKey && (event.pointerType !== "touch" || cell === chosen);
  if (opens) open(childMap(cell));
  else choose((held = cell));
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const inside = mapOf[chosen] === board.map;
  if (event.key in ARROWS) {
    held = inside ? (board.beside(chosen, ARROWS[event.key]) ?? chosen) : busiest(board.map);
    choose(held);
    byId("spoken").textContent = byId("node").innerText.split("\n").slice(0, 12).join(" ");
  } else if (event.key === "Enter" || event.key === " ") {
    if (inside) open(childMap(chosen));
  } else if (event.key === "Escape" || event.key === "Backspace") {
    open(board.map.above);
  } else {
    return;
  }
  event.preventDefault();
}

function recolour(wanted) {
  mode = wanted;
  paint();
}

function refit() {
  board = new Board(board.map, frame);
  paint();
}

const lacking = { image: !image, label: labels.length === 1 };
for (const button of buttons) {
  button.hidden = Boolean(lacking[button.dataset.mode]);
  button.onclick = () => recolour(button.dataset.mode);
}
columns.names.forEach((name, column) => menu.add(new Option(name, column)));
menu.onchange = () => recolour(Number(menu.value));
byId("back").onclick = () => open(board.map.above);
frame.onpointermove = frame.onpointerleave = onPoint;
frame.onclick = onClick;
frame.onkeydown = onKey;
window.onhashchange = () => {
  if (addressed() !== board.map) show(addressed());
};
window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = refit;
show(addressed());
