// A colouring gives each cell a fill, or null for none, and describes itself for the legend.

const RAMP_STEPS = 256;

const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function along(ramp, part) {
  const at = part * (ramp.length - 1);
  const stop = Math.min(ramp.length - 2, Math.floor(at));
  const [from, to] = [channelsOf(ramp[stop]), channelsOf(ramp[stop + 1])];
  const mixed = from.map((start, c) => Math.round(start + (to[c] - start) * (at - stop)));
  return "#" + mixed.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function isDark(colour) {
  const [red, green, blue] = channelsOf(colour);
  return 0.3 * red + 0.59 * green + 0.11 * blue < 140;
}

// As `scale_range` in colours.py: weighted percentiles, so that one odd node cannot take the scale.
function scaleRange(cells, measure, weight) {
  const known = cells.map((cell) => [measure(cell), weight(cell)]).filter(([value]) => !Number.isNaN(value));
  const total = known.sort((a, b) => a[0] - b[0]).reduce((sum, [, part]) => sum + part, 0);
  const [low, high] = [data.tail, 1 - data.tail].map((share) => {
    let below = 0;
    return known.find(([, part]) => (below += part) >= share * total)?.[0];
  });
  return low < high ? [low, high] : extent(cells, measure);
}

// Without a `weight`, the scale spans all the values.
function graded(cells, { name, ramp, measure, text, weight, none }) {
  const [least, most] = extent(cells, measure);
  const [low, high] = weight ? scaleRange(cells, measure, weight) : [least, most];
  const steps = Array.from({ length: RAMP_STEPS }, (_, i) => along(ramp, i / (RAMP_STEPS - 1)));
  const part = (value) => (high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5);
  const fill = (cell) => steps[Math.round((RAMP_STEPS - 1) * part(measure(cell)))] ?? null;
  const ends = [(least < low ? "≤ " : "") + text(low), (most > high ? "≥ " : "") + text(high)];
  return {
    name,
    ramp,
    fill: (cell) => (Number.isNaN(measure(cell)) ? null : fill(cell)),
    ends: low <= high ? ends : null,
    none: cells.some((cell) => Number.isNaN(measure(cell))) && none,
  };
}

function byCategory(cells, name, kinds, codeOf) {
  const mass = new Map();
  for (const cell of cells) mass.set(codeOf(cell), (mass.get(codeOf(cell)) ?? 0) + nodes.mass[cell]);
  return {
    name,
    kinds,
    fill: (cell) => kinds[codeOf(cell)]?.colour ?? null,
    caption: (cell) => kinds[codeOf(cell)]?.name,
    none: mass.delete(0) && "none",
    codes: [...mass.keys()].sort((a, b) => mass.get(b) - mass.get(a)),
  };
}

function byImage() {
  const { low, high, ramp } = image.scale;
  const ends = image.size[2] === 1 && [low, high].map((value) => rounded(value, (high - low) / 100));
  const name = image.isField ? `${image.name}, north at the top` : "Each node's image";
  return { name, ramp, ends, fill: () => null, pictured: true, masked: image.hasMask };
}

function byColumn(cells, column) {
  const [name, kinds] = [columns.names[column], columns.categories[column]];
  if (kinds) return byCategory(cells, name, kinds, (cell) => storedAt(cell, column));
  const [measure, text] = [(cell) => valueAt(cell, column), (value) => valueText(value, column)];
  return graded(cells, { name, ramp: data.ramps.value, measure, text, weight: (cell) => nodes.mass[cell] });
}

const ifHit = (values) => (cell) => (nodes.hits[cell] ? values[cell] : NaN);

// The colourings that this model has, by the names of their buttons. The first is the default.
const COLOURINGS = Object.fromEntries(
  Object.entries({
    image: image && byImage,
    cluster: clusters && ((cells) => byCategory(cells, "Cluster", clusters.kinds, clusterOf)),
    label: labels.length > 1 && ((cells) => byCategory(cells, "Majority label", labels, (cell) => nodes.label[cell])),
    distance: (cells) =>
      graded(cells, {
        name: "Mean distance from its neighbours",
        ramp: data.ramps.distance,
        measure: (cell) => nodes.distance[cell],
        text: rounded,
        weight: () => 1, // the borders between clusters, which it is there to show, hold few rows
        none: "no neighbours",
      }),
    hits: (cells) => ({
      ...graded(cells, {
        name: "Training rows",
        ramp: data.ramps.count,
        measure: ifHit(nodes.hits),
        text: whole,
        none: "no rows",
      }),
      caption: (cell) => compact(nodes.hits[cell]),
    }),
    error: (cells) =>
      graded(cells, {
        name: "Mean distance from its rows",
        ramp: data.ramps.distance,
        measure: ifHit(nodes.error),
        text: rounded,
        weight: (cell) => nodes.mass[cell],
        none: "no rows",
      }),
  }).filter(([, make]) => make),
);

// `mode` is one of those names, or a column's index. Scales span the `cells`.
const colouring = (cells, mode) => (typeof mode === "number" ? byColumn(cells, mode) : COLOURINGS[mode](cells));
