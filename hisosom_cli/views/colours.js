// A colouring gives each cell of a map a fill, and describes itself for the legend.

const RAMPS = {
  magma: ["#fcfdbf", "#fec488", "#fc8961", "#e75263", "#b73779", "#832681", "#51127c", "#1d1147"],
  blues: ["#e3eef9", "#c6dbef", "#9ecae1", "#6baed6", "#4292c6", "#2171b5", "#08519c", "#08306b"],
  viridis: ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"],
};

const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function along(ramp, part) {
  const at = part * (ramp.length - 1);
  const stop = Math.min(ramp.length - 2, Math.floor(at));
  const [from, to] = [channelsOf(ramp[stop]), channelsOf(ramp[stop + 1])];
  const mixed = from.map((start, c) => Math.round(start + (to[c] - start) * (at - stop)));
  return "#" + mixed.map((part) => part.toString(16).padStart(2, "0")).join("");
}

function isDark(colour) {
  const [red, green, blue] = channelsOf(colour);
  return 0.3 * red + 0.59 * green + 0.11 * blue < 140;
}

function graded(map, name, ramp, measure, text) {
  const [low, high] = extent(map.cells, measure);
  const part = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  const fill = (cell) => (Number.isNaN(measure(cell)) ? null : along(ramp, part(measure(cell))));
  return { name, fill, ramp, ends: low <= high ? [text(low), text(high)] : null };
}

function byLabel(map) {
  const rows = new Map();
  for (const cell of map.cells) {
    const code = nodes.label[cell];
    if (code) rows.set(code, (rows.get(code) ?? 0) + nodes.hits[cell]);
  }
  return {
    name: "Majority label",
    fill: (cell) => labels[nodes.label[cell]]?.colour ?? null,
    caption: (cell) => labels[nodes.label[cell]]?.name,
    codes: [...rows.keys()].sort((a, b) => rows.get(b) - rows.get(a)),
  };
}

// `mode` is one of the buttons' names, or a column's index.
function colouring(map, mode) {
  const ifHit = (values) => (cell) => (nodes.hits[cell] ? values[cell] : NaN);
  switch (mode) {
    case "image":
      return { name: "Each node's image", fill: () => null, pictured: true };
    case "label":
      return byLabel(map);
    case "hits": {
      const caption = (cell) => whole(nodes.hits[cell]);
      return { ...graded(map, "Training rows", RAMPS.blues, ifHit(nodes.hits), whole), caption };
    }
    case "error":
      return graded(map, "Mean distance from its rows", RAMPS.magma, ifHit(nodes.error), rounded);
    case "distance": {
      const measure = (cell) => nodes.distance[cell];
      return graded(map, "Mean distance from its neighbours", RAMPS.magma, measure, rounded);
    }
    default: {
      const [measure, text] = [(cell) => valueAt(cell, mode), (value) => valueText(value, mode)];
      return graded(map, columns.names[mode], RAMPS.viridis, measure, text);
    }
  }
}
