// A colouring gives each cell a fill, or null for none, and describes itself for the legend.
// If rows have colours of their own it has `rowFill`, and if its categories have rows, `rowsOf`.

const RAMP_STEPS = 256;
const FEW_NUMBERS = 10; // a kept column with no more different numbers than this is one of categories
const SCALED_ROWS = 5000; // so many rows are enough to find the ends of a scale
const STATISTICS = ["distance", "hits", "error"]; // the colourings whose values depend on a node's level

const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function mixed(one, other, part) {
  const [from, to] = [channelsOf(one), channelsOf(other)];
  return "#" + from.map((start, c) => Math.round(start + (to[c] - start) * part).toString(16).padStart(2, "0")).join("");
}

function along(ramp, part) {
  const at = part * (ramp.length - 1);
  const stop = Math.min(ramp.length - 2, Math.floor(at));
  return mixed(ramp[stop], ramp[stop + 1], at - stop);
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
  const colourOf = (value) => (Number.isNaN(value) ? null : steps[Math.round((RAMP_STEPS - 1) * part(value))]);
  const ends = [(least < low ? "≤ " : "") + text(low), (most > high ? "≥ " : "") + text(high)];
  return {
    name,
    ramp,
    colourOf,
    fill: (cell) => colourOf(measure(cell)),
    highest: low < high && { cell: cells.find((cell) => measure(cell) === most), text: text(most) },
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
  const [{ low, high, ramp }, [least, most], { geo }] = [image.scale, image.range, image];
  const text = (value) => rounded(value, (high - low) / 100);
  const ends = image.size[2] === 1 && [(least < low ? "≤ " : "") + text(low), (most > high ? "≥ " : "") + text(high)];
  const corners = geo && `from ${geoText(0, 0)} at the top left to ${geoText(geo.lat.length - 1, geo.lon.length - 1)}`;
  return { name: geo ? `${image.name}, ${corners}` : "Each node's image", ramp, ends, fill: () => null, pictured: true, masked: image.hasMask };
}

// Each root node has its own shade of its region's colour.
const regionKinds = [null, ...regions.topNames.map((_, top) => ({ name: regionName(top), colour: regions.colours[top] }))];
const shades = root.cells.map((cell) => {
  const shade = ((cell * 0.618) % 1) - 0.55;
  return mixed(regions.colours[regions.rootTop[cell]], shade < 0 ? "#101040" : "#ffffd0", 0.5 * Math.abs(shade));
});

function rowsOfRegion(code) {
  const inside = (cell) => regions.rootTop[cell] === code - 1;
  const total = root.cells.filter(inside).reduce((sum, cell) => sum + rows.nodeRows[nodes.id[cell]], 0);
  const isThinned = root.cells.length < data.starts[1];
  return { title: regionName(code - 1), indices: rowsWhere((index) => inside(rows.cells[0][index])), total: isThinned ? undefined : total };
}

const byRegion = (cells) => ({
  ...byCategory(cells, "Region", regionKinds, (cell) => regionOf(cell) + 1),
  fill: (cell) => shades[rootCellOf(cell)],
  caption: (cell) => nodeNames.get(nodes.id[cell])?.[0],
  ofRegions: true,
  rowsOf: rows && rowsOfRegion,
});

const byCluster = (cells) => ({
  ...byCategory(cells, "Cluster", clusters, clusterOf),
  rowFill: (index) => clusters[rows.cluster[index]]?.colour ?? null,
  rowsOf: rowsOfCluster,
});

// Call `visit` with each row and each cell that it lies in.
function eachRowAndCell(visit) {
  rows.cells.forEach((cells, above) => cells.forEach((cell, index) => mapOf[cell]?.level === above + 1 && visit(index, cell)));
}

// A kept column of numbers or times. A cell has the mean of its rows in the page.
function keptNumbers({ name }, values, text) {
  const [sums, counts] = [new Float64Array(mapOf.length), new Uint32Array(mapOf.length)];
  eachRowAndCell((index, cell) => {
    if (Number.isNaN(values[index])) return;
    sums[cell] += values[index];
    counts[cell]++;
  });
  const step = Math.ceil(rows.count / SCALED_ROWS);
  const some = Array.from({ length: Math.floor(rows.count / step) }, (_, at) => at * step);
  const scale = graded(some, { name, ramp: data.ramps.value, measure: (index) => values[index], text, weight: () => 1, none: "unknown" });
  return { ...scale, highest: null, rowFill: scale.fill, fill: (cell) => scale.colourOf(sums[cell] / counts[cell]) };
}

// A kept column of categories, the commonest first. A cell has the commonest among its rows in the page.
function keptCategories(column) {
  const tally = new Map();
  for (const value of column.cells) if (value) tally.set(value, (tally.get(value) ?? 0) + 1);
  const values = [...tally.keys()].sort((a, b) => tally.get(b) - tally.get(a)).slice(0, data.colours.length);
  const known = column === rows.label ? labels : [];
  const spare = data.colours.filter((colour) => !known.some((kind) => kind?.colour === colour));
  const colourOf = (value) => known.find((kind) => kind?.name === value)?.colour ?? spare.shift() ?? null;
  const kinds = [null, ...values.map((value) => ({ name: cut(value, 60), colour: colourOf(value) }))];
  const codeOf = new Map(values.map((value, at) => [value, at + 1]));
  const codes = Uint8Array.from(column.cells, (value) => codeOf.get(value) ?? 0);
  const [votes, winner] = [new Uint32Array(mapOf.length * kinds.length), new Uint8Array(mapOf.length)];
  eachRowAndCell((index, cell) => {
    if (++votes[cell * kinds.length + codes[index]] > votes[cell * kinds.length + winner[cell]]) winner[cell] = codes[index];
  });
  return {
    ...byCategory([], column.name, kinds, (cell) => winner[cell]),
    codes: values.map((_, at) => at + 1),
    none: codes.includes(0) && (tally.size > values.length ? "other" : "none"),
    rowFill: (index) => kinds[codes[index]]?.colour ?? null,
    rowsOf: (code) => ({ title: `${column.name}: ${kinds[code].name}`, indices: rowsWhere((index) => codes[index] === code) }),
  };
}

function keptColouring(column) {
  const filled = column.cells.filter(Boolean);
  const parsed = (parse) => Float64Array.from(column.cells, (value) => (value ? parse(value) : NaN));
  if (column === rows.label || new Set(filled).size <= FEW_NUMBERS) return keptCategories(column);
  if (filled.every((value) => NUMBER.test(value))) {
    const values = parsed(Number);
    const [low, high] = extent(values, (value) => value);
    return keptNumbers(column, values, (value) => rounded(value, Math.min(Math.abs(value), high - low) * 1e-3));
  }
  if (!filled.every((value) => /^\d{4}-\d\d-\d\d/.test(value) && !Number.isNaN(Date.parse(value)))) return keptCategories(column);
  const times = parsed(Date.parse);
  return keptNumbers(column, times, (time) => column.cells[times.indexOf(time)]);
}

const byKept = (column) => () => ({ ...(column.colours ??= keptColouring(column)) });

// Cells have their majority label among all the training rows, and points their own.
function byLabel(cells) {
  const ofCells = byCategory(cells, "Majority label", labels, (cell) => nodes.label[cell]);
  return rows?.label ? { ...byKept(rows.label)(), fill: ofCells.fill, caption: ofCells.caption } : ofCells;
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
    cluster: clusters && byCluster,
    ...(rows?.text ? { region: byRegion } : {}), // with texts, it comes before the label
    label: labels.length > 1 && byLabel,
    region: regions.names.length > 0 && byRegion,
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
      counts: true,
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
    ...Object.fromEntries(rows?.kept.map((column) => [`kept:${column.name}`, byKept(column)]) ?? []),
  }).filter(([, make]) => make),
);

// `mode` is one of those names, or a column's index. Scales span the `cells`.
const colouring = (cells, mode) => (typeof mode === "number" ? byColumn(cells, mode) : COLOURINGS[mode](cells));
