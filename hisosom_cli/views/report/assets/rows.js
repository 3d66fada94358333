// The user's rows, if the page holds any: reading them, choosing some, and writing those as CSV.
// An `index` is a row's place in these arrays. Its `number` is its place in the source.

async function readRows() {
  const text = byId("rows").textContent;
  if (!text) return null;
  const stream = new Blob([unpacked(["u1", text])]).stream().pipeThrough(new DecompressionStream("gzip"));
  const given = await new Response(stream).json();
  const { row: number, x, y } = allUnpacked(given.arrays);
  const [path, nodeRows] = [given.nodes.map(unpacked), unpacked(given.nodeRows)]; // ids in a path are one up
  const kept = given.cells.map(([name, cells]) => ({ name, cells }));
  // For each level, every row's cell there, or the last one on its way that the page holds.
  const cells = [];
  for (const ids of path) cells.push(Int32Array.from(ids, (id, index) => cellOf(id - 1) ?? cells.at(-1)?.[index] ?? -1));
  return {
    ...{ number, x, y, path, nodeRows, kept, cells },
    count: number.length,
    total: nodeRows.subarray(0, data.starts[1]).reduce((sum, count) => sum + count, 0),
    cluster: unpacked(given.cluster), // one up, too
    clusterRows: unpacked(given.clusterRows),
    distances: given.distances.map(unpacked), // from its cluster's mean, then from its node at each level
    text: kept.find(({ name }) => name === given.text),
    label: kept.find(({ name }) => name === given.label),
  };
}

const rows = await readRows();
const isSample = rows && rows.count < rows.total;

// The indices of the rows that pass the `test`, the most typical first.
function rowsWhere(test, distance = rows.distances[1]) {
  const found = [];
  for (let index = 0; index < rows.count; index++) if (test(index)) found.push(index);
  return found.sort((a, b) => distance[a] - distance[b]);
}

// A choice of rows has a `title`, their `indices`, and their `total` among all rows if that is known.
// `filter` says how to find them in the table that a command writes.
function rowsOfNode(cell) {
  const [id, level] = [nodes.id[cell], mapOf[cell].level];
  const indices = rows && rowsWhere((index) => rows.path[level - 1][index] === id + 1, rows.distances[level]);
  return { title: `Node ${id}`, indices, total: rows?.nodeRows[id], filter: [level, id] };
}

function rowsOfCluster(code) {
  const indices = rows && rowsWhere((index) => rows.cluster[index] === code, rows.distances[0]);
  return { title: `Cluster ${clusters[code].name}`, indices, total: rows?.clusterRows[code - 1], filter: [0, code - 1] };
}

const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

// A word matches where a word begins, except in the scripts that put no spaces between words.
function wordPatterns(query) {
  const spaced = /^(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{N}]/u;
  const terms = [...fold(query).matchAll(/"([^"]+)"|\S+/g)].map((match) => match[1] ?? match[0]);
  return terms.map((term) => {
    const escaped = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return { term, pattern: new RegExp((spaced.test(term) ? "(?<![\\p{L}\\p{N}])" : "") + escaped, "iu") };
  });
}

// Rows that have every word, in their text if there is one and otherwise in any kept column.
function rowsMatching(query) {
  const [words, searched] = [wordPatterns(query), rows.text ? [rows.text] : rows.kept];
  rows.folded ??= Array.from(rows.number, (_, index) => fold(searched.map(({ cells }) => cells[index] ?? "").join("\n")));
  const has = (text) => words.every(({ term, pattern }) => text.includes(term) && pattern.test(text));
  const indices = rowsWhere((index) => has(rows.folded[index]));
  // The matches that lie among many others come first.
  const crowd = new Map();
  for (const index of indices) crowd.set(rows.path[0][index], (crowd.get(rows.path[0][index]) ?? 0) + 1);
  indices.sort((a, b) => crowd.get(rows.path[0][b]) - crowd.get(rows.path[0][a]));
  return { title: `“${query}”`, indices, words, query, order: "Those among the most other matches come first." };
}

// `outline` is a polygon in the layout's units.
function rowsInside(outline) {
  const isInside = (x, y) =>
    outline.reduce((odd, [x1, y1], at) => {
      const [x0, y0] = outline.at(at - 1);
      return odd !== (y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0));
    }, false);
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => extent(outline, (point) => point[axis]));
  const test = (x, y) => x >= left && x <= right && y >= top && y <= bottom && isInside(x, y);
  return { title: "The area", indices: rowsWhere((index) => test(rows.x[index], rows.y[index])), outline };
}

// The same guard as in the tables that the commands write: a spreadsheet must not run a text.
const FORMULA = /^('*[-=+@\t\r]| +[-=+@])/;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/;

function csvCell(text) {
  if (!text || NUMBER.test(text)) return text ?? "";
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

// In the order of the source, with the columns of `export --rows` before the kept ones.
function csvOf(indices) {
  const lessOne = (values) => (index) => (values[index] ? String(values[index] - 1) : "");
  const own = new Map([["row", (index) => String(rows.number[index])]]);
  rows.path.forEach((ids, above) => own.set(`node_${above + 1}`, lessOne(ids)));
  if (clusters) own.set("cluster", lessOne(rows.cluster));
  for (const { name, cells } of rows.kept) own.set(own.has(name) ? `kept_${name}` : name, (index) => cells[index]);
  const readers = [...own.values()];
  const lines = [[...own.keys()], ...indices.toSorted((a, b) => a - b).map((index) => readers.map((read) => read(index)))];
  return `\ufeff${lines.map((cells) => cells.map(csvCell).join(",")).join("\n")}\n`; // Excel needs the mark
}

function download({ title, indices }) {
  const link = element("a");
  link.href = URL.createObjectURL(new Blob([csvOf(indices)], { type: "text/csv" }));
  link.download = `${title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 60) ?? "rows"}.csv`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
