// The excerpt that excerpt.py wrote. A `cell` is a node's place in these arrays, not its id.

const data = JSON.parse(document.getElementById("data").textContent);

const TYPES = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

function unpacked([type, text]) {
  const raw = atob(text);
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new TYPES[type](bytes.buffer);
}

const nodes = Object.fromEntries(Object.entries(data.nodes).map(([name, array]) => [name, unpacked(array)]));
const { columns, image, labels } = data; // labels[0] is null, for a node without one
const stored = unpacked(data.values);
const pixels = image?.pixels ? unpacked(image.pixels) : stored;

// Each map by its parent's id; the root's is -1. A parent always comes before its children.
const maps = new Map();
const cellOf = new Map();
const mapOf = [];
const [sizes, ribbons] = [unpacked(data.maps.size), unpacked(data.maps.ribbon)];
for (const [index, parentFromOne] of unpacked(data.maps.parent).entries()) {
  const parent = parentFromOne - 1;
  const cells = Array.from({ length: sizes[index] }, (_, i) => mapOf.length + i);
  const above = mapOf[cellOf.get(parent)];
  const level = (above?.level ?? 0) + 1;
  const map = { parent, level, hexagonal: data.hexagonal[level - 1], ribbon: ribbons[index], cells, above };
  maps.set(parent, map);
  for (const cell of cells) {
    mapOf.push(map);
    if (nodes.children[cell]) cellOf.set(nodes.id[cell], cell);
  }
}
const root = maps.get(-1);

const childMap = (cell) => maps.get(nodes.id[cell]);
const storedAt = (cell, column) => stored[cell * columns.names.length + column];
const valueAt = (cell, column) => columns.base[column] + columns.unit[column] * storedAt(cell, column);

function extent(cells, measure) {
  let [low, high] = [Infinity, -Infinity];
  for (const cell of cells) {
    const value = measure(cell);
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

// `value` without the digits that are finer than `step`.
function rounded(value, step = Math.abs(value) * 1e-3) {
  if (Number.isNaN(value)) return "none";
  if (Math.abs(value) <= step / 2) return "0";
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1;
  const short = Number(value.toPrecision(Math.min(15, Math.max(1, digits))));
  const plain = Math.abs(short) >= 1e-4 && Math.abs(short) < 1e15;
  return plain ? String(short) : short.toExponential();
}

// Four digits of the value, more where its offset dwarfs the column's range, but no rounding noise.
function valueText(value, column) {
  const unit = columns.unit[column];
  if (image) return rounded(value, unit);
  const noise = Math.abs(value - columns.base[column]) * 1e-5;
  return rounded(value, Math.max(Math.min(Math.abs(value) * 1e-3, unit * 1e-4), noise));
}

// Draws a node's image with its top left corner at (left, top) of an ImageData.
function paintImage(target, cell, left, top) {
  const [[height, width, channels], [black, white]] = [image.size, image.range];
  const gain = 255 / (white - black || 1);
  for (let y = 0, from = cell * height * width * channels; y < height; y++) {
    for (let x = 0, to = 4 * ((top + y) * target.width + left); x < width; x++, from += channels) {
      for (let c = 0; c < 3; c++) target.data[to++] = gain * (pixels[from + (c % channels)] - black);
      target.data[to++] = 255;
    }
  }
}
