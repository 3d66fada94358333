// The regions' names, written over the whole tree. Sizes are in CSS pixels.

const SMALLEST_NAMED = 64; // a region is named once it is this wide
const FULLY_NAMED = 120; // and gets all its words from here on
const LARGEST_NAMED = 0.75; // of the frame; a larger region's name gives way to finer ones
const SMALLEST_NAME = 11.5; // the size of its letters
const OVERHANG = 1.1; // a name may be this many times as wide as its region
const NAME_GAP = 7; // between any two texts
const FONT = "system-ui, sans-serif";

// The boxes of the texts that have been written. A text that would touch one is left out.
class Lettering {
  constructor(pen, view) {
    Object.assign(this, { pen, view, boxes: [], widths: (Lettering.widths ??= new Map()) });
  }

  // Measured once at one size, since setting a font is slow.
  width(text, weight, size) {
    const key = weight + text;
    if (!this.widths.has(key)) {
      this.pen.font = `${weight} 16px ${FONT}`;
      this.widths.set(key, this.pen.measureText(text).width / 16);
    }
    return this.widths.get(key) * size;
  }

  // Each line is a text, a weight and a size. They are centred on the point, but stay in the frame.
  write(lines, [x, y], colour) {
    const { pen, view } = this;
    const width = Math.max(...lines.map((line) => this.width(...line)));
    const height = lines.reduce((sum, [, , size]) => sum + 1.2 * size, 0);
    const left = Math.max(2, Math.min(view.width - width - 2, x - width / 2));
    let top = Math.max(2, Math.min(view.height - height - 2, y - height / 2));
    const box = [left - NAME_GAP, top - NAME_GAP / 2, left + width + NAME_GAP, top + height + NAME_GAP / 2];
    if (this.boxes.some(([l, t, r, b]) => l < box[2] && r > box[0] && t < box[3] && b > box[1])) return false;
    this.boxes.push(box);
    for (const [text, weight, size] of lines) {
      pen.font = `${weight} ${size}px ${FONT}`;
      [pen.strokeStyle, pen.lineWidth, pen.globalAlpha] = [view.theme.card, 2.5 + size / 6, 0.85];
      pen.strokeText(text, left + width / 2, top + 0.6 * size);
      [pen.fillStyle, pen.globalAlpha] = [colour, 1];
      pen.fillText(text, left + width / 2, top + 0.6 * size);
      top += 1.2 * size;
    }
    return true;
  }
}

// The coarsest regions come first in the list, and go first however narrow they are.
const namedTops = regions.topNames.filter((name) => name.length).length;
const rankOf = (region) => regions.width[region] * (region < namedTops ? 1000 : 1);
const widestFirst = [...regions.names.keys()].sort((a, b) => rankOf(b) - rankOf(a));

// Large regions go first, so a finer name appears only where the coarser ones leave room.
// It drops the words of those around it. `tinted` gives names their regions' hues.
function writeNames(lettering, tinted) {
  const [{ view }, written] = [lettering, []];
  const side = Math.sqrt(view.width * view.height);
  const largest = view.scale > 1.5 * view.whole.scale ? LARGEST_NAMED * side : Infinity;
  for (const region of widestFirst) {
    const width = regions.width[region] * view.scale;
    if (width < SMALLEST_NAMED && region >= namedTops) continue;
    const point = view.toScreen(regions.place[2 * region], regions.place[2 * region + 1]);
    if (width > largest || !view.isInFrame(point)) continue;
    const around = written.filter((other) => other.width > 1.3 * width && apart(other.point, point) < other.width / 2);
    const [first, ...rest] = regions.names[region].filter((word) => !around.some((other) => other.first === word));
    if (!first) continue;
    // A long name gets smaller letters, and if it is still far wider than its region, waits for the zoom.
    const weight = width < FULLY_NAMED ? 500 : 700;
    const fitting = (OVERHANG * width) / lettering.width(first, weight, 1);
    const size = Math.max(SMALLEST_NAME, Math.round(Math.min(21, side / 26, fitting, 1.22 * Math.sqrt(width))));
    if (fitting < 0.8 * SMALLEST_NAME && region >= namedTops) continue;
    const small = Math.max(11, Math.round(0.72 * size));
    while (lettering.width(rest.join(" · "), 400, small) > OVERHANG * width) rest.pop();
    const [head, more] = [[first, weight, size], [rest.join(" · "), 400, small]];
    const colour = tinted ? mixed(regions.colours[regions.top[region]], view.theme.ink, 0.68) : view.theme.ink;
    // Close up, a node's name moves off its points.
    const at = [point[0], point[1] - (view.dotted && regions.node[region] && view.shown.length < 4 * MOST_WORDED ? 0.33 * width : 0)];
    const isWhole = rest.length && width >= FULLY_NAMED && lettering.write([head, more], at, colour);
    const steps = regions.node[region] ? [0] : [0, -0.2, 0.2]; // a group of nodes has room to give way
    if (isWhole || steps.some((step) => lettering.write([head], [at[0], at[1] + step * width], colour))) {
      written.push({ first, point, width });
    }
  }
}
