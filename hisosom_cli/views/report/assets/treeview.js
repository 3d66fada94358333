// The whole tree on the screen, each map inside its parent's cell, under a camera that pans and zooms.

const OPEN_CELL = 3; // a level is shown once its typical cell is this many pixels wide
const OPEN_IMAGE = 16; // or this many, to show images
const BEHIND = 0.22; // the opacity of a cell behind its children
const FOCUSED = 0.6; // a map is the open one once its parent spans this share of the frame

// For each level: its typical cell width, and the cells of the model cut at that level.
const levels = [];
for (const map of maps.values()) (levels[map.level - 1] ??= { widths: [] }).widths.push(map.width);
for (const level of levels) level.width = level.widths.sort((a, b) => a - b)[level.widths.length >> 1];
const narrowest = Math.min(...levels.map(({ widths }) => widths[0]));

function cellsAtLevel(depth) {
  const isLast = (cell) => mapOf[cell].level === depth || (mapOf[cell].level < depth && !childMap(cell));
  return (levels[depth - 1].cells ??= [...mapOf.keys()].filter(isLast));
}

class TreeView extends MapView {
  constructor(map, frame, pictured) {
    super(map, frame, pictured);
    this.fit(layout, root.cells, 1, Math.min(this.width, this.height));
    this.whole = { scale: this.scale, middle: this.middle };
    this.bounds = [0, 1].map((axis) => extent(root.cells, (cell) => layout[2 * cell + axis]));
    this.colourings = new Map();
    Object.assign(this, this.cameraOn(map));
  }

  cameraOn(map) {
    if (!map.above) return this.whole;
    const middle = [layout[2 * map.parentCell], layout[2 * map.parentCell + 1]];
    return { middle, scale: (0.8 * Math.min(this.width, this.height)) / map.above.width };
  }

  // The deepest level that is shown. The open map always is.
  get depth() {
    const least = this.pictured ? OPEN_IMAGE : OPEN_CELL;
    const hidden = levels.findIndex(({ width }, index) => index > 0 && width * this.scale < least);
    return Math.max(this.map.level, hidden < 0 ? levels.length : hidden);
  }

  get cells() {
    return this.visible().front;
  }

  get captioned() {
    return false;
  }

  // The cells on the screen: those `behind` their children, the outermost first, and the others.
  visible(map = root, found = { behind: [], front: [] }, depth = this.depth) {
    for (const cell of map.cells) {
      if (!this.isOnScreen(cell, 0.75)) continue;
      const inner = map.level < depth && childMap(cell);
      found[inner ? "behind" : "front"].push(cell);
      if (inner) this.visible(inner, found, depth);
    }
    return found;
  }

  // `margin` is in the cell's own widths.
  isOnScreen(cell, margin) {
    const [[x, y], reach] = [this.place(cell), margin * this.sizeOf(cell)];
    return x > -reach && x < this.width + reach && y > -reach && y < this.height + reach;
  }

  holds(cell) {
    return mapOf[cell].level >= this.map.level;
  }

  sizeOf(cell) {
    return mapOf[cell].width * this.scale;
  }

  colouring(mode) {
    const [depth, key] = [this.depth, `${this.depth} ${mode}`];
    if (!this.colourings.has(key)) this.colourings.set(key, colouring(cellsAtLevel(depth), mode));
    return this.colourings.get(key);
  }

  cellAt(point, map = root, depth = this.depth) {
    const cell = super.cellAt(point, map.cells);
    const inner = cell !== null && map.level < depth && childMap(cell);
    return (inner ? this.cellAt(point, inner, depth) : null) ?? cell;
  }

  // Among the cells of the same level, so over the borders of the maps.
  beside(from, direction) {
    const { cells, level } = mapOf[from];
    const { behind, front } = this.visible();
    const peers = behind.concat(front).filter((cell) => mapOf[cell].level === level);
    return super.beside(from, direction, peers.concat(cells));
  }

  // The map that the camera has come to.
  focused(map = root) {
    if (map.width * this.scale < FOCUSED * Math.min(this.width, this.height)) return map;
    const cell = super.cellAt([this.width / 2, this.height / 2], map.cells);
    return cell !== null && childMap(cell) ? this.focused(childMap(cell)) : map;
  }

  pan(dx, dy) {
    const wanted = [this.middle[0] - dx / this.scale, this.middle[1] - dy / this.scale];
    this.middle = wanted.map((at, axis) => Math.min(this.bounds[axis][1] + 0.5, Math.max(this.bounds[axis][0] - 0.5, at)));
  }

  // The point stays where it is. Returns whether anything changed.
  zoom(factor, [x, y] = [this.width / 2, this.height / 2]) {
    const [before, closest] = [this.scale, Math.min(this.width, this.height) / narrowest];
    this.scale = Math.max(this.whole.scale, Math.min(closest, before * factor));
    const growth = this.scale / before - 1;
    this.pan((this.width / 2 - x) * growth, (this.height / 2 - y) * growth);
    if (factor < 1 && this.scale === this.whole.scale) this.middle = this.whole.middle;
    return this.scale !== before;
  }

  keepOnScreen(cell) {
    const [x, y] = this.place(cell);
    if (!this.isOnScreen(cell, -0.5)) this.pan(this.width / 2 - x, this.height / 2 - y);
  }

  paint(canvas, colours) {
    const [pen, { behind, front }] = [this.cleared(canvas), this.visible()];
    for (const cell of behind) {
      const colour = colours.fill(cell);
      [pen.fillStyle, pen.globalAlpha] = colour ? [colour, BEHIND] : [this.theme.ink, BEHIND / 3];
      this.trace(pen, cell, 0.98 * this.sizeOf(cell));
      pen.fill();
    }
    pen.globalAlpha = 1;
    for (const cell of front) this.paintCell(pen, cell, colours);
    this.outlineClusters(pen);
  }
}
