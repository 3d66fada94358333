// The model as payload.py wrote it. A `cell` is a node's place in these arrays, not its id.

const data = JSON.parse(document.getElementById("data").textContent);

const TYPES = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

function unpacked([type, text]) {
  const raw = atob(text);
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new TYPES[type](bytes.buffer);
}

const allUnpacked = (arrays) => Object.fromEntries(Object.entries(arrays).map(([name, array]) => [name, unpacked(array)]));

// In a list of categories, such as `labels`, entry 0 is null and stands for none.
const { image, labels } = data;
const columns = { ...data.columns, names: data.names };
const nodes = allUnpacked(data.nodes);
const stored = unpacked(data.values);
const clusters = data.clusters.length ? [null, ...data.clusters] : null;
const regions = { ...data.regions, ...allUnpacked(data.regions.arrays) }; // the ids in `node` are one up

// The cell of a node, or undefined if the page does not hold it. The ids ascend.
function cellOf(id) {
  let [low, high] = [0, nodes.id.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (nodes.id[middle] < id) low = middle + 1;
    else high = middle;
  }
  return nodes.id[low] === id ? low : undefined;
}

// Each map by its parent's id; the root's is -1. A parent always comes before its children.
const maps = new Map();
const mapOf = [];
const layout = new Float64Array(nodes.z.length); // each cell's place in the whole tree
const mapFacts = allUnpacked(data.maps);
for (const [index, size] of mapFacts.size.entries()) {
  const parent = mapFacts.parent[index] - 1;
  const parentCell = cellOf(parent);
  const above = mapOf[parentCell];
  const level = (above?.level ?? 0) + 1;
  const cells = Array.from({ length: size }, (_, i) => mapOf.length + i);
  const [width, ribbon] = [mapFacts.width[index], mapFacts.ribbon[index]];
  const map = { parent, parentCell, above, level, cells, width, ribbon, corners: data.corners[level - 1] };
  maps.set(parent, map);
  for (const cell of cells) {
    mapOf.push(map);
    for (const axis of [0, 1]) {
      const at = 2 * cell + axis;
      layout[at] = above ? layout[2 * parentCell + axis] + above.width * nodes.offset[at] : nodes.z[at];
    }
  }
}
const root = maps.get(-1);

const childMap = (cell) => maps.get(nodes.id[cell]);
const busiest = (map) => map.cells.reduce((a, b) => (nodes.mass[b] > nodes.mass[a] ? b : a));
const clusterOf = (cell) => nodes.cluster[cell];
const rootCellOf = (cell) => (mapOf[cell] === root ? cell : rootCellOf(mapOf[cell].parentCell));
const regionOf = (cell) => regions.rootTop[rootCellOf(cell)];
const storedAt = (cell, column) => stored[cell * columns.names.length + column];
const valueAt = (cell, column) => columns.base[column] + columns.unit[column] * storedAt(cell, column);

const nodeNames = new Map(regions.names.map((words, region) => [regions.node[region] - 1, words]));
const regionName = (top) => regions.topNames[top].join(", ") || `Region ${top + 1}`;

// A node's own name, or else that of the region around it.
function nameOf(cell) {
  const words = nodeNames.get(nodes.id[cell]) ?? (mapOf[cell] === root && regions.topNames[regionOf(cell)]);
  return words ? words.join(", ") : nameOf(mapOf[cell].parentCell);
}

const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function extent(cells, measure) {
  let [low, high] = [Infinity, -Infinity];
  for (const cell of cells) {
    const value = measure(cell);
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

// Where a pixel of a field lies. `down` and `across` count from its top left corner.
function geoText(down, across) {
  const [lat, lon] = [image.geo.lat, image.geo.lon];
  return placeText(lat[(lat[0] < lat.at(-1) ? lat.length - 1 - (down % lat.length) : down % lat.length)], lon[runsWest ? lon.length - 1 - across : across]);
}

function placeText(lat, lon) {
  const east = ((((lon + 180) % 360) + 360) % 360) - 180;
  const degrees = (value) => Number(Math.abs(value).toFixed(2));
  return `${degrees(lat)}°${lat < 0 ? "S" : "N"} ${degrees(east)}°${east < 0 ? "W" : "E"}`;
}

const runsWest = image?.geo && (((image.geo.lon[1] - image.geo.lon[0]) % 360) + 360) % 360 > 180;

// A field's columns are named by their places, and by their layer if it has several.
if (image?.geo) {
  const { lat, lon } = image.geo;
  const area = lat.length * lon.length;
  const layer = (at) => (image.places.at(-1) >= area ? `, layer ${Math.floor(at / area) + 1}` : "");
  columns.names = image.places.map((at) => placeText(lat[Math.floor((at % area) / lon.length)], lon[at % lon.length]) + layer(at));
}

const pixels = image?.pixels ? unpacked(image.pixels) : stored;
const palette = image && unpacked(image.palette);

// A canvas with the images of these cells, `across` in each row.
function imageSheet(cells, across) {
  const [height, width, channels] = image.size;
  const sheet = new ImageData(across * width, Math.ceil(cells.length / across) * height);
  cells.forEach((cell, i) => {
    const [left, top] = [(i % across) * width, Math.floor(i / across) * height];
    for (let y = 0, from = cell * height * width * channels; y < height; y++) {
      for (let x = 0, to = 4 * ((top + y) * sheet.width + left); x < width; x++, from += channels) {
        for (let c = 0; c < 3; c++) sheet.data[to++] = palette[3 * pixels[from + (c % channels)] + c];
        sheet.data[to++] = 255;
      }
    }
  });
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [sheet.width, sheet.height];
  canvas.getContext("2d").putImageData(sheet, 0, 0);
  return canvas;
}
