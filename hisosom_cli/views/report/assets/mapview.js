// One map on the screen: where its cells are, and how they are painted. Sizes are in CSS pixels.

const LARGEST_CELL = 150;
const LARGEST_IMAGE = 260;
const SMALL_CELL = 10; // smaller cells have no seams or marks, which would wash out their colours
const TINY_CELL = 4; // and these are painted as squares, which is quicker
const CAPTIONED_IMAGE = 70;
const SMALLEST_LETTERS = 8;
const UNLIT = 0.15;
const HEX_PITCH = Math.sqrt(3) / 2;

const themed = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const isHexagonal = (cell) => mapOf[cell].corners.length === 6;
const imageHeight = () => (image.aspect * image.size[0]) / image.size[1]; // of one that is 1 wide

class MapView {
  constructor(map, frame, pictured) {
    this.map = map;
    this.theme = Object.fromEntries(["ink", "quiet", "empty", "faint", "card", "accent"].map((name) => [name, themed(`--${name}`)]));
    [this.width, this.height] = [frame.clientWidth, frame.clientHeight];
    // Rows of cells are drawn as far apart as their images are high.
    const pitch = isHexagonal(map.cells[0]) ? HEX_PITCH : 1;
    const stretched = (caption) => Math.min(3, Math.max(0.25, imageHeight() + caption)) / pitch;
    this.fit(nodes.z, map.cells, pictured ? stretched(0.2) : 1, pictured ? LARGEST_IMAGE : LARGEST_CELL);
    if (pictured && this.scale < CAPTIONED_IMAGE) this.fit(nodes.z, map.cells, stretched(0), CAPTIONED_IMAGE - 1);
    this.pictured = pictured;
  }

  // Show all the `cells`, at these `places`, with the second axis stretched.
  fit(places, cells, stretch, largest) {
    const [left, right] = extent(cells, (cell) => places[2 * cell]);
    const [top, bottom] = extent(cells, (cell) => places[2 * cell + 1]);
    this.scale = Math.min(largest, this.width / (right - left + 1.2), this.height / (bottom - top + 1.3) / stretch);
    this.middle = [(left + right) / 2, (top + bottom) / 2];
    [this.places, this.stretch] = [places, stretch];
  }

  get cells() {
    return this.map.cells;
  }

  holds(cell) {
    return mapOf[cell] === this.map;
  }

  sizeOf() {
    return this.scale;
  }

  colouring(mode) {
    return colouring(this.map.cells, mode);
  }

  toScreen(x, y) {
    return [this.width / 2 + (x - this.middle[0]) * this.scale, this.height / 2 + (y - this.middle[1]) * this.scale * this.stretch];
  }

  toLayout([x, y]) {
    return [this.middle[0] + (x - this.width / 2) / this.scale, this.middle[1] + (y - this.height / 2) / this.scale / this.stretch];
  }

  place(cell) {
    return this.toScreen(this.places[2 * cell], this.places[2 * cell + 1]);
  }

  // The one of least `cost(dx, dy, cell)`, measured in cells from the point; null if none is finite.
  best(cells, [x, y], cost) {
    let [found, least] = [null, Infinity];
    for (const cell of cells) {
      const [[cx, cy], size] = [this.place(cell), this.sizeOf(cell)];
      const price = cost((cx - x) / size, (cy - y) / size / this.stretch, cell);
      if (price < least) [found, least] = [cell, price];
    }
    return found;
  }

  cellAt(point, cells = this.cells) {
    return this.best(cells, point, (dx, dy, cell) => {
      const [across, down] = [Math.abs(dx), Math.abs(dy)];
      const reach = Math.max(across, isHexagonal(cell) ? across / 2 + down * HEX_PITCH : down);
      return reach <= Math.max(0.501, 3 / this.sizeOf(cell)) ? reach : Infinity;
    });
  }

  // The next cell in a direction, over any hole. Hexagons zigzag, so that a column is kept.
  beside(from, [right, down], cells = this.cells) {
    const lean = Math.abs(nodes.z[2 * from] % 1) > 0.25 ? 0.01 : -0.01;
    return this.best(cells, this.place(from), (dx, dy, cell) => {
      const [ahead, aside] = [dx * right + dy * down, Math.abs(dx * down + dy * right)];
      return ahead > (right ? 0.6 : 0.1) ? (ahead + 1.5 * aside + lean * dx) * this.sizeOf(cell) : Infinity;
    });
  }

  cleared(canvas) {
    const density = window.devicePixelRatio;
    const [width, height] = [Math.round(this.width * density), Math.round(this.height * density)];
    if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(density, density);
    [pen.textAlign, pen.textBaseline, pen.lineJoin, pen.lineCap] = ["center", "middle", "round", "round"];
    this.letters = undefined;
    return pen;
  }

  trace(pen, cell, size) {
    const [x, y] = this.place(cell);
    pen.beginPath();
    for (const [dx, dy] of mapOf[cell].corners) pen.lineTo(x + dx * size, y + dy * size);
    pen.closePath();
  }

  paint(canvases, colours, lit) {
    const [, , pen] = canvases.map((canvas) => this.cleared(canvas));
    pen.canvas.style.opacity = 1;
    for (const cell of this.cells) this.paintCell(pen, cell, colours, lit);
    if (!this.pictured) this.outlineClusters(pen, this.cells);
  }

  // Where some rows are `lit`, the cells without any of them are faint.
  paintCell(pen, cell, { fill, caption, pictured }, lit) {
    pen.globalAlpha = lit && !lit.cells[cell] ? UNLIT : 1;
    if (pictured) return this.paintImage(pen, cell);
    const [colour, [x, y], size] = [fill(cell), this.place(cell), this.sizeOf(cell)];
    pen.fillStyle = colour ?? this.theme.empty;
    if (size < TINY_CELL) return pen.fillRect(x - size / 2, y - size / 2, size + 0.3, size + 0.3);
    this.trace(pen, cell, size > SMALL_CELL ? size - Math.min(3, size / 20) : size + 0.6);
    pen.fill();
    if (size <= SMALL_CELL) return;
    pen.fillStyle = colour ? (isDark(colour) ? "#ffffffe0" : "#1d2433c8") : this.theme.ink;
    const letters = Math.min(16, Math.floor(size * 0.3));
    if (letters >= SMALLEST_LETTERS) this.write(pen, caption?.(cell), [x, y], letters, 0.88 * size);
    this.markChildren(pen, cell, [x, y + 0.34 * size]);
  }

  write(pen, text, [x, y], letters, room) {
    if (!text) return;
    if (this.letters !== letters) pen.font = `500 ${letters}px system-ui, sans-serif`; // which is slow
    this.letters = letters;
    if (pen.measureText(text).width < 1.15 * room) pen.fillText(text, x, y, room);
  }

  // A dot for a child map, and a ring for one that the page leaves out.
  markChildren(pen, cell, [x, y], radius = Math.min(3, Math.max(1, this.sizeOf(cell) / 28))) {
    if (!nodes.children[cell]) return;
    pen.beginPath();
    pen.arc(x, y, childMap(cell) ? radius : radius + 0.8, 0, 2 * Math.PI);
    [pen.strokeStyle, pen.lineWidth] = [pen.fillStyle, radius / 2];
    if (childMap(cell)) pen.fill();
    else pen.stroke();
  }

  // Left, top, width and height. A caption goes above it.
  imageBox(cell) {
    const [[x, y], size] = [this.place(cell), this.sizeOf(cell)];
    const band = this.captioned ? Math.min(20, 0.2 * size) : 0;
    const room = size * this.stretch * (isHexagonal(cell) ? HEX_PITCH : 1) - band;
    const width = (clusters ? 0.86 : 0.94) * Math.min(size, room / imageHeight());
    return [x - width / 2, y + (band - width * imageHeight()) / 2, width, width * imageHeight()];
  }

  get captioned() {
    return this.scale >= CAPTIONED_IMAGE;
  }

  paintImage(pen, cell) {
    const [map, [height, width], box] = [mapOf[cell], image.size, this.imageBox(cell)];
    const [across, i] = [Math.ceil(Math.sqrt(map.cells.length)), cell - map.cells[0]];
    if (clusters) {
      [pen.strokeStyle, pen.lineWidth] = [clusters[clusterOf(cell)].colour, Math.min(8, box[2] / 9)];
      pen.strokeRect(...box);
    }
    map.images ??= imageSheet(map.cells, across);
    pen.imageSmoothingEnabled = box[2] * window.devicePixelRatio < 3 * width;
    pen.drawImage(map.images, (i % across) * width, Math.floor(i / across) * height, width, height, ...box);
    const [x, size] = [box[0] + box[2] / 2, this.sizeOf(cell)];
    if (this.captioned) {
      const share = nodes.mass[cell] / (map.above ? nodes.mass[map.parentCell] : 1);
      pen.fillStyle = this.theme.ink;
      const caption = `${nodes.id[cell]} · ${percent(share || 0)}`;
      this.write(pen, caption, [x, box[1] - (clusters ? 11 : 9)], size < 110 ? 10 : 12, size);
    }
    if (size <= SMALL_CELL || !nodes.children[cell]) return;
    // The mark has a disc of its own, since it must show on any image.
    const radius = Math.min(6.5, Math.max(3, size / 9));
    const corner = [box[0] + box[2] - 0.8 * radius, box[1] + box[3] - 0.8 * radius];
    pen.beginPath();
    pen.arc(...corner, radius, 0, 2 * Math.PI);
    pen.fillStyle = this.theme.card;
    pen.fill();
    pen.fillStyle = this.theme.accent;
    this.markChildren(pen, cell, corner, 0.62 * radius);
  }

  outlineClusters(pen, cells) {
    if (!clusters || !cells.length) return;
    const [{ corners }, size] = [mapOf[cells[0]], this.sizeOf(cells[0])];
    pen.globalAlpha = 1;
    pen.beginPath();
    for (const cell of cells) {
      const [x, y] = this.place(cell);
      corners.forEach(([dx, dy], side) => {
        if (!(nodes.borders[cell] & (1 << side))) return;
        const [nextX, nextY] = corners[(side + 1) % corners.length];
        pen.moveTo(x + dx * size, y + dy * size);
        pen.lineTo(x + nextX * size, y + nextY * size);
      });
    }
    [pen.strokeStyle, pen.lineWidth] = [this.theme.ink, Math.min(2.5, Math.max(1, size / 16))];
    pen.stroke();
  }

  // Stroke the current path so that it shows on any colour.
  stress(pen, colour, width) {
    for (const stroke of [[this.theme.card, width + 2.5], [colour, width]]) {
      [pen.strokeStyle, pen.lineWidth] = stroke;
      pen.stroke();
    }
  }

  // The ring lies outside an image, so that it hides none of it.
  ring(pen, cell, colour, width) {
    if (!this.holds(cell)) return;
    pen.beginPath();
    if (this.pictured && this.sizeOf(cell) > SMALL_CELL) {
      const [[left, top, wide, high], gap] = [this.imageBox(cell), width / 2 + 1.5];
      pen.rect(left - gap, top - gap, wide + 2 * gap, high + 2 * gap);
    } else {
      this.trace(pen, cell, Math.max(8, this.sizeOf(cell)));
    }
    this.stress(pen, colour, width);
  }

  // Mark the chosen cell and the one pointed at, the `marked` rows, and the `outline` of an area.
  mark(canvas, { chosen, pointed, marked, outline }) {
    const pen = this.cleared(canvas);
    this.ring(pen, pointed, this.theme.quiet, 1.5);
    this.ring(pen, chosen, this.theme.accent, 3);
    for (const index of this.dotted ? marked : []) {
      pen.beginPath();
      pen.arc(...this.toScreen(rows.x[index], rows.y[index]), 7, 0, 2 * Math.PI);
      this.stress(pen, this.theme.ink, 2);
    }
    if (!outline || !this.whole) return;
    pen.beginPath();
    for (const place of outline) pen.lineTo(...this.toScreen(...place));
    pen.closePath();
    this.stress(pen, this.theme.accent, 1.5);
  }
}
