// Rows as points in the whole tree. Sizes are in CSS pixels.

const MOST_ROUND = 12_000; // more points are written straight into the pixels, which is quicker
const MOST_WORDED = 260; // with no more in view, points have their texts beside them
const POINT_TEXT = 44; // letters of such a text
const REACH = 9; // from the pointer to the point that it means

// Each row's colour as an index into a short list, so that painting looks up no strings.
function rowColours(colours, depth) {
  const [list, known] = [[], new Map()];
  const cells = rows.cells[depth - 1];
  const codes = Uint16Array.from(cells, (cell, index) => {
    const colour = colours.rowFill ? colours.rowFill(index) : cell < 0 ? null : colours.fill(cell);
    if (!known.has(colour)) known.set(colour, list.push(colour) - 1);
    return known.get(colour);
  });
  return { list, codes };
}

function rowsInView(view, indices) {
  const [[left, top], [right, bottom]] = [view.toLayout([-4, -4]), view.toLayout([view.width + 4, view.height + 4])];
  const [found, { x, y }, count] = [[], rows, indices?.length ?? rows.count];
  for (let at = 0; at < count; at++) {
    const index = indices ? indices[at] : at;
    if (x[index] > left && x[index] < right && y[index] > top && y[index] < bottom) found.push(index);
  }
  return found;
}

// The radius at which so many points cover about a seventh of the frame.
const radiusOf = (view, count) => Math.min(4.5, Math.max(0.6, 0.22 * Math.sqrt((view.width * view.height) / count)));

function paintRound(pen, view, indices, radius, colourOf) {
  const paths = new Map();
  for (const index of indices) {
    const [x, y] = view.toScreen(rows.x[index], rows.y[index]);
    const path = paths.get(colourOf(index)) ?? paths.set(colourOf(index), []).get(colourOf(index));
    path.push(x, y);
  }
  for (const [colour, places] of paths) {
    pen.fillStyle = colour;
    for (let at = 0; at < places.length; at += 2) {
      pen.beginPath();
      pen.arc(places[at], places[at + 1], radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

let picture; // kept from one painting to the next

// Each point is stamped over those before it, as a disc with a soft edge.
function paintPixels(pen, view, indices, radius, { list, codes }) {
  const [{ width, height }, density] = [pen.canvas, window.devicePixelRatio];
  if (picture?.width !== width || picture.height !== height) picture = new ImageData(width, height);
  const [bytes, reach, stamp] = [picture.data.fill(0), Math.ceil(radius * density - 0.5), []];
  for (let dy = -reach; dy <= reach; dy++) {
    for (let dx = -reach; dx <= reach; dx++) {
      const cover = Math.min(1, radius * density + 0.5 - Math.hypot(dx, dy));
      if (cover > 0.15) stamp.push(4 * (dy * width + dx), 0.8 * cover);
    }
  }
  const [palette, [left, top], scale] = [list.map(channelsOf), view.toLayout([0, 0]), view.scale * density];
  for (const index of indices) {
    const x = ((rows.x[index] - left) * scale) | 0;
    const y = ((rows.y[index] - top) * scale) | 0;
    if (x < reach || y < reach || x >= width - reach || y >= height - reach) continue;
    const colour = palette[codes ? codes[index] : 0];
    for (let at = 0; at < stamp.length; at += 2) {
      const to = 4 * (y * width + x) + stamp[at];
      const opacity = stamp[at + 1] + (bytes[to + 3] / 255) * (1 - stamp[at + 1]);
      const part = stamp[at + 1] / opacity;
      for (let c = 0; c < 3; c++) bytes[to + c] += (colour[c] - bytes[to + c]) * part;
      bytes[to + 3] = 255 * opacity;
    }
  }
  pen.putImageData(picture, 0, 0);
}

function paintSome(pen, view, indices, radius, { list, codes }) {
  list = list.map((colour) => colour ?? view.theme.faint);
  if (indices.length > MOST_ROUND) paintPixels(pen, view, indices, radius, { list, codes });
  else paintRound(pen, view, indices, radius, (index) => list[codes ? codes[index] : 0]);
}

// With some rows `lit`, the others are grey and lie on the canvas below. Returns the rows that stand out.
function paintPoints(below, above, view, colours, lit) {
  const all = rowsInView(view);
  const radius = radiusOf(view, all.length);
  colours.ofRows ??= rowColours(colours, view.depth);
  const shown = lit ? rowsInView(view, lit) : all;
  if (lit) paintSome(below, view, all, radius, { list: [view.theme.empty] });
  paintSome(above, view, shown, lit ? Math.max(radius, Math.min(3, 0.4 * radiusOf(view, shown.length) + 1)) : radius, colours.ofRows);
  return shown;
}

function writeRowTexts(lettering, shown) {
  if (!rows.text || shown.length > MOST_WORDED) return;
  const { view } = lettering;
  const points = shown.map((index) => view.toScreen(rows.x[index], rows.y[index]));
  shown.forEach((index, at) => {
    const line = [cut(rows.text.cells[index] ?? "", POINT_TEXT), 400, 11.5];
    const [[x, y], half] = [points[at], lettering.width(...line) / 2];
    const side = [1, -1].find((side) => view.isInFrame([x + side * (2 * half + 12), y]));
    if (line[0] && side && view.isInFrame([x, y], -9)) lettering.write([line], [x + side * (half + 8), y], view.theme.quiet);
  });
}

// The nearest of the rows that stand out, or null.
function rowAt(view, point) {
  const [x, y] = view.toLayout(point);
  let [found, least] = [null, (REACH / view.scale) ** 2];
  for (const index of view.shown) {
    const squared = (rows.x[index] - x) ** 2 + (rows.y[index] - y) ** 2;
    if (squared < least) [found, least] = [index, squared];
  }
  return found;
}
