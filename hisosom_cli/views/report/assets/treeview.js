// The whole tree on the screen, each map inside its parent's cell, under a camera that pans and zooms.

const OPEN_CELL = 3; // a level is shown once its typical cell is this many pixels wide
const OPEN_IMAGE = 16; // or this many, to show images
const OPEN_UNDER_POINTS = 34; // or this many, where cells only lie behind the rows
const BEHIND = 0.22; // the opacity of a cell behind its children
const UNDER_POINTS = [0.08, 0.3]; // and behind rows, close up and from afar
const CLOSE_CELL = 130; // pixels across a root cell, about where the one look turns into the other
const FOCUSED = 0.6; // a map is the open one once its parent spans this share of the frame

// For each level, the width of its typical cell.
const levels = [];
for (const map of maps.values()) (levels[map.level - 1] ??= { widths: [] }).widths.push(map.width);
for (const level of levels) level.width = level.widths.sort((a, b) => a - b)[level.widths.length >> 1];
const narrowest = Math.min(...levels.map(({ widths }) => widths[0]));

// The sides that root cells of two different regions share.
function regionBorders() {
  const [seen, borders] = [new Map(), []];
  for (const cell of root.cells) {
    const ends = root.corners.map(([dx, dy]) => [layout[2 * cell] + dx, layout[2 * cell + 1] + dy]);
    ends.forEach((to, side) => {
      const from = ends.at(side - 1);
      const key = String([0, 1].map((axis) => Math.round(7.3 * (from[axis] + to[axis]))));
      if (seen.has(key) && seen.get(key) !== regionOf(cell)) borders.push([from, to]);
      seen.set(key, regionOf(cell));
    });
  }
  return borders;
}

class TreeView extends MapView {
  constructor(map, frame, pictured) {
    super(map, frame, pictured);
    this.fit(layout, root.cells, 1, Math.min(this.width, this.height));
    this.whole = { scale: this.scale, middle: this.middle };
    this.bounds = [0, 1].map((axis) => extent(root.cells, (cell) => layout[2 * cell + axis]));
    this.dotted = Boolean(rows) && !pictured; // whether rows are drawn, as points
    this.shown = []; // those that stand out in the last painting
    Object.assign(this, this.cameraOn(map));
  }

  cameraOn(map) {
    if (!map.above) return this.whole;
    const middle = [layout[2 * map.parentCell], layout[2 * map.parentCell + 1]];
    return { middle, scale: (0.8 * Math.min(this.width, this.height)) / map.above.width };
  }

  // The deepest level that is shown. The open map always is.
  get depth() {
    const least = this.pictured ? OPEN_IMAGE : this.dotted ? OPEN_UNDER_POINTS : OPEN_CELL;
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

  // `margin` is in pixels.
  isInFrame([x, y], margin = 0) {
    return x > -margin && x < this.width + margin && y > -margin && y < this.height + margin;
  }

  // `margin` is in the cell's own widths.
  isOnScreen(cell, margin) {
    return this.isInFrame(this.place(cell), margin * this.sizeOf(cell));
  }

  holds(cell) {
    return mapOf[cell]?.level >= this.map.level;
  }

  sizeOf(cell) {
    return mapOf[cell].width * this.scale;
  }

  // Scales span the cells in view. A node whose map is left out is far larger than the nodes
  // around it, so its own statistics do not belong on their scale.
  colouring(mode) {
    const [depth, cells] = [this.depth, this.cells];
    const lacksMap = (cell) => STATISTICS.includes(mode) && mapOf[cell].level < depth && nodes.children[cell] && !childMap(cell);
    const colours = colouring(cells.filter((cell) => !lacksMap(cell)), mode);
    if (!cells.some(lacksMap)) return { ...colours, depth };
    const none = [colours.none, "its map is left out"].filter(Boolean).join(", or ");
    return { ...colours, depth, none, fill: (cell) => (lacksMap(cell) ? null : colours.fill(cell)) };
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

  // The map that the camera has come to: that of the `chosen` cell if it is in view, or the middle one.
  focused(chosen, map = root) {
    if (map.width * this.scale < FOCUSED * Math.min(this.width, this.height)) return map;
    const follows = mapOf[chosen] && this.isOnScreen(chosen, 0);
    const cell = super.cellAt(follows ? this.place(chosen) : [this.width / 2, this.height / 2], map.cells);
    return cell !== null && childMap(cell) ? this.focused(chosen, childMap(cell)) : map;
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

  // A gap between the coarsest regions, as between the countries of a map.
  outlineRegions(pen) {
    TreeView.borders ??= regionBorders();
    pen.beginPath();
    for (const [from, to] of TreeView.borders) {
      pen.moveTo(...this.toScreen(...from));
      pen.lineTo(...this.toScreen(...to));
    }
    [pen.strokeStyle, pen.lineWidth, pen.globalAlpha] = [this.theme.card, Math.min(8, this.scale / 10), 1];
    pen.stroke();
  }

  paint(canvases, colours, lit) {
    const [[pen, below, above, top], { behind, front }] = [canvases.map((canvas) => this.cleared(canvas)), this.visible()];
    // From afar the cells' colours carry the picture and the points are its grain. Close up it is the reverse.
    const far = Math.min(1, Math.max(0, 1.5 - (root.width * this.scale) / CLOSE_CELL));
    const ofRoot = this.dotted ? UNDER_POINTS[0] + far * (UNDER_POINTS[1] - UNDER_POINTS[0]) : BEHIND;
    for (const cell of this.dotted ? behind.concat(front) : behind) {
      // Among lit rows, a cell glows with their number.
      const glow = lit ? 1.8 * Math.sqrt(lit.cells[cell] / lit.most) : 1;
      const [colour, opacity] = [glow > 0 && colours.fill(cell), (glow || 1) * (this.dotted && mapOf[cell].above ? UNDER_POINTS[0] : ofRoot)];
      [pen.fillStyle, pen.globalAlpha] = colour ? [colour, opacity] : [this.theme.ink, Math.min(opacity, BEHIND) / 4];
      this.trace(pen, cell, this.sizeOf(cell) - Math.min(4, this.sizeOf(cell) / 30) * (this.dotted ? 1 - far : 1));
      pen.fill();
    }
    if (this.dotted || colours.ofRegions) this.outlineRegions(pen);
    above.canvas.style.opacity = lit ? 1 : 1 - far * (colours.ofRegions ? 0.62 : this.dotted || colours.kinds ? 0.35 : 0);
    if (this.dotted) this.shown = paintPoints(below, above, this, colours, lit?.indices);
    else for (const cell of front) this.paintCell(above, cell, { ...colours, caption: colours.counts && colours.caption }, lit);
    if (!this.dotted) this.outlineClusters(above, this.depth === 1 ? front : []);
    if (this.pictured) return;
    const lettering = new Lettering(top, this);
    if (!colours.counts) writeNames(lettering, colours.ofRegions);
    if (this.dotted && (!far || !lit)) writeRowTexts(lettering, this.shown);
  }
}
