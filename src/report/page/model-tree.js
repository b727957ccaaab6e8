// The model's tree, and the figures of each of its nodes over the steps. `src/report/model.rs` writes it.

/**
 * What a node's launches did in one column of steps.
 * @typedef {{ launch: number, finite: number, rms: number, peak: number, nan: number, inf: number, time: number,
 *   error: number | null }} Cell
 * @typedef {{ number: number, parent: ModelNode | null, name: string, process: number, depth: number,
 *   phase: string, isModule: boolean, children: ModelNode[], packed: Packed, cells?: Map<number, Cell> }} ModelNode
 * @typedef {[[number | null, string, number, boolean], number[][], number[][],
 *   [number[], number[], (number | null)[]]]} Packed
 * @typedef {{ node: number, step: number | null, launch: number }} Jump
 * @typedef {{ nodes: ModelNode[], roots: ModelNode[], stepsInColumn: number, columns: number[], jump: Jump | null }} Tree
 */

const ALL_PHASES = "all phases";

/** @returns {Promise<Tree>} */
export async function loadTree() {
  const [stepsInColumn, jump, all] = /** @type {[number, Jump | null, Packed[]]} */ (await unpackJson("model"));
  /** @type {ModelNode[]} */
  const nodes = [];
  const columns = new Set();
  for (const packed of all) {
    const [[above, name, process, isModule], rises] = packed;
    for (const list of rises) for (let at = 1; at < list.length; at++) list[at] += list[at - 1];
    for (const column of rises[0]) columns.add(column);
    const parent = above === null ? null : nodes[above];
    const node = {
      number: nodes.length,
      parent,
      name,
      process,
      isModule,
      // With several processes, those are the roots, and the phases are below them.
      phase: parent && parent.phase !== ALL_PHASES ? parent.phase : name.startsWith("process ") ? ALL_PHASES : name,
      depth: (parent?.depth ?? -1) + 1,
      children: [],
      packed,
    };
    nodes.push(node);
    parent?.children.push(node);
  }
  const roots = nodes.filter((node) => !node.parent);
  return { nodes, roots, stepsInColumn, jump, columns: [...columns].sort((a, b) => a - b) };
}

/**
 * A node's own figures and those of all below it, by column.
 * @param {ModelNode} node
 * @returns {Map<number, Cell>}
 */
export function cellsOf(node) {
  if (node.cells) return node.cells;
  node.cells = new Map();
  for (const open = [node]; open.length; ) {
    const { packed, children } = /** @type {ModelNode} */ (open.pop());
    const [, [columns, launch], [finite, nan, inf, time], [rms, peak, error]] = packed;
    for (let at = 0; at < columns.length; at++) {
      const cell = { launch: launch[at], finite: finite[at], rms: rms[at], peak: peak[at] };
      addCell(
        node.cells,
        columns[at],
        Object.assign(cell, { nan: nan[at], inf: inf[at], time: time[at], error: error[at] }),
      );
    }
    for (const child of children) open.push(child);
  }
  return node.cells;
}

/**
 * @param {Map<number, Cell>} cells
 * @param {number} column
 * @param {Cell} cell
 */
function addCell(cells, column, cell) {
  const sum = cells.get(column);
  if (!sum) {
    cells.set(column, cell);
    return;
  }
  const [isBad, wasBad] = [cell.nan + cell.inf > 0, sum.nan + sum.inf > 0];
  if (isBad ? !wasBad || cell.launch < sum.launch : !wasBad && cell.peak > sum.peak) sum.launch = cell.launch;
  const finite = Math.max(1, sum.finite + cell.finite);
  sum.rms = Math.hypot(sum.rms * Math.sqrt(sum.finite / finite), cell.rms * Math.sqrt(cell.finite / finite));
  sum.finite += cell.finite;
  sum.peak = Math.max(sum.peak, cell.peak);
  sum.nan += cell.nan;
  sum.inf += cell.inf;
  sum.time += cell.time;
  if (cell.error !== null) sum.error = Math.max(sum.error ?? 0, cell.error);
}

/**
 * @param {ModelNode} node
 * @returns {ModelNode[]} From its root down to itself.
 */
export const lineOf = (node) => (node.parent ? [...lineOf(node.parent), node] : [node]);

/** @param {ModelNode} node */
export const pathOf = (node) =>
  lineOf(node)
    .map((it) => it.name)
    .join(" › ");

/**
 * @param {Tree} tree
 * @param {number} column
 */
export function stepsText({ stepsInColumn }, column) {
  const first = column * stepsInColumn;
  return stepsInColumn > 1 ? `steps ${first} to ${first + stepsInColumn - 1}` : `step ${first}`;
}

/**
 * What the heat map can show. `of` gives null for a cell that lacks it.
 * @typedef {{ title: string, of(cell: Cell): number | null, text(value: number): string | null }} Measure
 * @type {Record<string, Measure>}
 */
export const MEASURES = {
  rms: { title: "rms", of: (cell) => (cell.finite ? cell.rms : null), text: (value) => figure(value, 4) },
  peak: { title: "largest value", of: (cell) => (cell.finite ? cell.peak : null), text: (value) => figure(value, 4) },
  nan: {
    title: "NaNs",
    of: (cell) => (cell.finite + cell.nan + cell.inf ? cell.nan : null),
    text: (it) => integer(it),
  },
  time: { title: "device time", of: (cell) => cell.time || null, text: (value) => duration(value) },
  error: { title: "error against B", of: (cell) => cell.error, text: (value) => figure(value, 2) },
};
