// One map on the screen: where its cells are, and how they are painted.

const LARGEST_CELL = 150;
const HEXAGON = [0, 1, 2, 3, 4, 5].map((i) => {
  const angle = (i * Math.PI) / 3;
  return [Math.sin(angle) / Math.sqrt(3), Math.cos(angle) / Math.sqrt(3)];
});
const SQUARE = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]];

const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

class Board {
  constructor(map, frame) {
    this.map = map;
    [this.width, this.height] = [frame.clientWidth, frame.clientHeight];
    const [left, right] = extent(map.cells, (cell) => nodes.z[2 * cell]);
    const [bottom, top] = extent(map.cells, (cell) => nodes.z[2 * cell + 1]);
    const fitting = Math.min(this.width / (right - left + 1.2), this.height / (top - bottom + 1.3));
    this.size = Math.min(LARGEST_CELL, fitting);
    this.middle = [(left + right) / 2, (bottom + top) / 2];
  }

  place(cell) {
    return [
      this.width / 2 + (nodes.z[2 * cell] - this.middle[0]) * this.size,
      this.height / 2 - (nodes.z[2 * cell + 1] - this.middle[1]) * this.size,
    ];
  }

  // The cell of least `cost(dx, dy)`, measured in cells from the point; null if none is finite.
  best([x, y], cost) {
    let [found, least] = [null, Infinity];
    for (const cell of this.map.cells) {
      const [cx, cy] = this.place(cell);
      const price = cost((cx - x) / this.size, (cy - y) / this.size);
      if (price < least) [found, least] = [cell, price];
    }
    return found;
  }

  cellAt(point) {
    return this.best(point, (dx, dy) => {
      const [across, up] = [Math.abs(dx), Math.abs(dy)];
      const reach = Math.max(across, this.map.hexagonal ? (across + up * Math.sqrt(3)) / 2 : up);
      return reach <= Math.max(0.501, 3 / this.size) ? reach : Infinity;
    });
  }

  // The next cell in a direction, over any hole. Hexagons zigzag, so that a column is kept.
  beside(cell, [right, down]) {
    const lean = Math.abs(nodes.z[2 * cell] % 1) > 0.25 ? 0.01 : -0.01;
    return this.best(this.place(cell), (dx, dy) => {
      const [ahead, aside] = [dx * right + dy * down, Math.abs(dx * down + dy * right)];
      return ahead > (right ? 0.6 : 0.1) ? ahead + 1.5 * aside + lean * dx : Infinity;
    });
  }

  cleared(canvas) {
    const density = window.devicePixelRatio;
    [canvas.width, canvas.height] = [this.width * density, this.height * density];
    const pen = canvas.getContext("2d");
    pen.scale(density, density);
    return pen;
  }

  trace(pen, cell, size) {
    const [x, y] = this.place(cell);
    pen.beginPath();
    for (const [dx, dy] of this.map.hexagonal ? HEXAGON : SQUARE) pen.lineTo(x + dx * size, y + dy * size);
    pen.closePath();
  }

  paint(canvas, { fill, caption, pictured }) {
    const [pen, empty, ink] = [this.cleared(canvas), themed("--empty"), themed("--ink")];
    // Small cells overlap a little, since gaps between them would wash out the colours.
    const size = this.size > 10 ? this.size - Math.min(3, this.size / 20) : this.size + 0.6;
    const letters = Math.min(16, this.size * 0.3);
    pen.font = `500 ${letters}px system-ui, sans-serif`;
    [pen.textAlign, pen.textBaseline] = ["center", "middle"];
    if (pictured) this.paintImages(pen);
    for (const cell of this.map.cells) {
      const [colour, [x, y]] = [fill(cell), this.place(cell)];
      if (!pictured) {
        pen.fillStyle = colour ?? empty;
        this.trace(pen, cell, size);
        pen.fill();
      }
      pen.fillStyle = pictured ? "#f5a623" : colour ? (isDark(colour) ? "#ffffffe0" : "#1d2433c8") : ink;
      const text = letters >= 8 && caption?.(cell);
      if (text && pen.measureText(text).width < 0.9 * size) pen.fillText(text, x, y);
      if (this.size > 10 && childMap(cell)) {
        pen.beginPath();
        pen.arc(x, y + 0.34 * size, Math.min(3, Math.max(1, size / 28)), 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }

  paintImages(pen) {
    const [height, width] = image.size;
    const across = Math.ceil(Math.sqrt(this.map.cells.length));
    const corner = (i) => [(i % across) * width, Math.floor(i / across) * height];
    const atlas = document.createElement("canvas");
    [atlas.width, atlas.height] = [across * width, across * height];
    const all = new ImageData(atlas.width, atlas.height);
    this.map.cells.forEach((cell, i) => paintImage(all, cell, ...corner(i)));
    atlas.getContext("2d").putImageData(all, 0, 0);
    const zoom = this.size * Math.min(0.95 / width, (this.map.hexagonal ? 0.82 : 0.95) / height);
    pen.imageSmoothingEnabled = zoom < 6;
    this.map.cells.forEach((cell, i) => {
      const [[x, y], w, h] = [this.place(cell), width * zoom, height * zoom];
      pen.drawImage(atlas, ...corner(i), width, height, x - w / 2, y - h / 2, w, h);
    });
  }

  mark(canvas, cell) {
    const pen = this.cleared(canvas);
    if (mapOf[cell] !== this.map) return;
    this.trace(pen, cell, Math.max(8, this.size));
    pen.lineJoin = "round";
    for (const [colour, width] of [["--card", 6], ["--ink", 2.5]]) {
      [pen.strokeStyle, pen.lineWidth] = [themed(colour), width];
      pen.stroke();
    }
  }
}
