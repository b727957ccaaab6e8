// Draws one side of a picture.

/** @import { Plane } from "./plane.js" */

/**
 * @typedef {Layer & { bitmap: OffscreenCanvas, marked: number[], plane: Plane }} Pane A layer by cell, painted.
 * @typedef {{ scale: number, left: number, top: number, right: number, bottom: number }} Frame In pixels.
 */

/** Up to this many marked cells get a ring while they are too small to see. */
const MOST_RINGS = 64;

/**
 * @param {Layer} layer
 * @param {Plane} plane
 * @returns {Pane}
 */
export function paintPane(layer, plane) {
  const { sampleAt, cells, width } = plane;
  /** @type {Layer} */
  const byCell = {
    ...layer,
    color: (cell) => (sampleAt(cell) < 0 ? null : layer.color(sampleAt(cell))),
    text: (cell) => layer.text(sampleAt(cell)),
    isMarked: (cell) => layer.isMarked(sampleAt(cell)),
  };
  return { ...paint(byCell, cells, width), plane };
}

/**
 * @param {Pane} pane
 * @param {Frame} frame
 * @param {number} cell
 */
function corner({ plane: { width } }, { scale, left, top }, cell) {
  return [left + (cell % width) * scale, top + Math.floor(cell / width) * scale];
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Pane} pane
 * @param {Frame} frame
 */
function drawMarks(context, pane, frame) {
  const [{ marked }, { width }, { scale }] = [pane, pane.plane, frame];
  for (const cell of marked.filter((_, at) => at % Math.ceil(marked.length / 20_000) === 0)) {
    const [x, y] = corner(pane, frame, cell);
    context.fillStyle = context.strokeStyle = cssColor(pane.color(cell) ?? []);
    if (scale < 1) context.fillRect(x, y, 1, 1);
    const hasNeighbour = (/** @type {number} */ step) => scale > 3 && marked.includes(cell + step);
    if (marked.length > MOST_RINGS || [-1, 1, -width, width].some(hasNeighbour)) continue;
    context.lineWidth = 2;
    context.beginPath();
    context.arc(x + scale / 2, y + scale / 2, 11, 0, 2 * Math.PI);
    context.stroke();
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Pane} pane
 * @param {Frame} frame
 */
function drawValues(context, pane, { scale, left, top, right, bottom }) {
  const { width, cells } = pane.plane;
  context.textAlign = "center";
  for (let y = Math.max(0, Math.floor(-top / scale)); top + y * scale < bottom; y++) {
    for (let x = Math.max(0, Math.floor(-left / scale)); x < width && left + x * scale < right; x++) {
      if (y * width + x >= cells) return;
      const rgb = pane.color(y * width + x);
      if (!rgb) continue;
      context.fillStyle = rgb[0] + 2 * rgb[1] > 380 ? "black" : "white";
      context.fillText(pane.text(y * width + x), left + (x + 0.5) * scale, top + (y + 0.5) * scale, scale - 6);
    }
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Pane} pane
 * @param {Frame} frame
 * @param {number} lanes
 * @param {number[]} framed The cells that get a frame.
 */
export function drawPane(context, pane, frame, lanes, framed) {
  const { scale, left, top } = frame;
  context.imageSmoothingEnabled = scale < 1;
  context.drawImage(pane.bitmap, left, top, pane.bitmap.width * scale, pane.bitmap.height * scale);
  if (scale < 10) drawMarks(context, pane, frame);
  if (scale > 48 * Math.min(lanes, 3)) drawValues(context, pane, frame);
  for (const [x, y] of framed.map((cell) => corner(pane, frame, cell))) {
    for (const [strokeStyle, lineWidth] of Object.entries({ black: 3, white: 1 })) {
      Object.assign(context, { strokeStyle, lineWidth });
      context.strokeRect(x - 2, y - 2, scale + 4, scale + 4);
    }
  }
}
