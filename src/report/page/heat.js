// One row of the model's heat map: a node's figures over the steps.

import { cellsOf, pathOf } from "./model-tree.js";

/**
 * @typedef {import("./model-tree.js").ModelNode} ModelNode
 * @typedef {import("./model-tree.js").Measure} Measure
 * @typedef {Map<string, [number, number]>} Ranges For each phase, in powers of ten.
 * @typedef {{ columns: number[], measure: Measure, ranges: Ranges, marksNans: boolean, node: ModelNode,
 *   column: number }} Look What all rows share. `node` and `column` are the chosen ones.
 */

/**
 * Where a measure's positive values lie in these rows. Activations, gradients and an optimizer's state are many powers
 * of ten apart, so that one scale would leave each of them a single colour.
 * @param {ModelNode[]} nodes
 * @param {Measure} measure
 */
export function rangesOf(nodes, measure) {
  /** @type {Ranges} */
  const ranges = new Map();
  for (const node of nodes) {
    let [low, high] = ranges.get(node.phase) ?? [Infinity, -Infinity];
    for (const cell of cellsOf(node).values()) {
      const value = measure.of(cell);
      if (value) [low, high] = [Math.min(low, Math.log10(value)), Math.max(high, Math.log10(value))];
    }
    if (low <= high) ranges.set(node.phase, [low, high]);
  }
  return ranges;
}

/** @param {number} share From 0 to 1. */
export const heatColor = (share) => `rgb(${COLOR_MAP[Math.round(clamp(share, 0, 1) * 255)]})`;

/**
 * @param {ModelNode} node
 * @param {Look} look
 * @param {(node: ModelNode, column: number) => void} choose
 */
export function heatStrip(node, look, choose) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    const at = Math.floor((event.offsetX / strip.clientWidth) * look.columns.length);
    choose(node, look.columns[clamp(at, 0, look.columns.length - 1)]);
  };
  const attributes = { "aria-label": `${pathOf(node)} over the steps`, onclick };
  const strip = surface("canvas.strip", attributes, (context, width, height) =>
    draw(context, width, height, node, look),
  );
  return strip;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} width
 * @param {number} height
 * @param {ModelNode} node
 * @param {Look} look
 */
function draw(context, width, height, node, look) {
  const [cells, { columns, measure }, [low, high]] = [cellsOf(node), look, look.ranges.get(node.phase) ?? [0, 0]];
  const [pitch, zero] = [width / columns.length, color("line")];
  const edge = (/** @type {number} */ at) => Math.round(at * pitch);
  // The steps that share a pixel show their worst.
  for (let at = 0, count = Math.ceil(1 / pitch); at < columns.length; at += count) {
    const group = columns.slice(at, at + count).flatMap((column) => cells.get(column) ?? []);
    const value = Math.max(...group.map((cell) => measure.of(cell) ?? -1));
    const [left, wide] = [edge(at), edge(at + count) - edge(at) - (pitch > 8 ? 1 : 0)];
    if (value >= 0) {
      context.fillStyle = value ? heatColor(high > low ? (Math.log10(value) - low) / (high - low) : 1) : zero;
      context.fillRect(left, 0, wide, height);
    }
    const alarm = group.some((cell) => cell.nan) ? "#f0f" : group.some((cell) => cell.inf) && "#f00";
    if (alarm) {
      context.fillStyle = alarm;
      context.fillRect(left, 0, wide, look.marksNans ? height : 4);
    }
  }
  if (node !== look.node) return;
  const at = columns.indexOf(look.column);
  for (const [stroke, lineWidth] of Object.entries({ card: 4, text: 2 })) {
    Object.assign(context, { strokeStyle: color(stroke), lineWidth });
    context.strokeRect(edge(at), 1, Math.max(3, pitch - 1), height - 2);
  }
}
