// The Model view: the tree against the steps as a heat map, and the curves of the chosen node.

import { go, launchAddress, viewState } from "./address.js";
import { heatColor, heatStrip, rangesOf } from "./heat.js";
import { cellsOf, lineOf, loadTree, MEASURES, pathOf, stepsText } from "./model-tree.js";
import { keepScroll } from "./scroll.js";

/**
 * @typedef {import("./model-tree.js").ModelNode} ModelNode
 * @typedef {import("./model-tree.js").Tree} Tree
 * @typedef {import("./model-tree.js").Measure} Measure
 * @typedef {import("./model-tree.js").Cell} Cell
 */

/** At first, whole levels of modules are open while they fit in this many rows. */
const FIRST_ROWS = 160;
/** A tree of no more rows is all open. */
const FEW_ROWS = 40;

export async function modelView() {
  const tree = await loadTree();
  const state = viewState("model");
  const isKnown = (/** @type {Measure} */ measure) =>
    tree.roots.some((root) => [...cellsOf(root).values()].some((cell) => measure.of(cell) !== null));
  const names = Object.keys(MEASURES).filter((name) => isKnown(MEASURES[name]));
  const start = firstChoice(tree);
  const firstOpen = openAtFirst(tree, start.node);
  /** @type {import("./heat.js").Look} */
  const look = { columns: tree.columns, measure: MEASURES[names[0]], ranges: new Map(), marksNans: true, ...start };
  let open = new Set(firstOpen);
  /** @type {ModelNode[]} */
  let shown = [];
  /** The measure and the open nodes for which the rows were made. */
  let rowsKey = "";

  const titles = Object.fromEntries(names.map((name) => [name, MEASURES[name].title]));
  const chooser = select("What the colours show", titles, () => change({ show: chooser.value }));
  const [legend, details] = [h("span.legend"), h("div.details")];
  const rows = h("div.tree", { tabindex: 0, role: "tree", "aria-label": "The model" });
  const restoreScroll = keepScroll(rows, state, "down", () => rows.isConnected);
  const revealChosen = (/** @type {ScrollLogicalPosition} */ block) =>
    rows.children[shown.indexOf(look.node)]?.scrollIntoView({ block });

  /** @param {Record<string, string | number | number[] | null>} changes */
  function change(changes) {
    state.set(changes);
    read();
  }

  const choose = (/** @type {ModelNode} */ node, column = look.column) => change({ node: node.number, column });

  /** The address has the nodes that are not as they were at first. */
  function toggle(/** @type {ModelNode} */ node) {
    const flipped = new Set(state.numbers("flip"));
    if (!flipped.delete(node.number)) flipped.add(node.number);
    change({ flip: [...flipped], node: node.number });
  }

  function read() {
    const asked = state.get("show") ?? "";
    chooser.value = names.includes(asked) ? asked : names.includes("error") ? "error" : names[0];
    open = new Set(firstOpen);
    for (const number of state.numbers("flip")) if (!open.delete(number)) open.add(number);
    const [[column], before] = [state.numbers("column"), look.node];
    look.node = tree.nodes[state.numbers("node")[0]] ?? start.node;
    look.column = tree.columns.includes(column) ? column : start.column;
    look.measure = MEASURES[chooser.value];
    look.marksNans = chooser.value !== "nan";
    const key = `${chooser.value} ${state.get("flip")}`;
    if (key === rowsKey) [before, look.node].forEach(redrawRow);
    else makeRows();
    rowsKey = key;
    fill(legend, legendOf(look));
    const focused = details.contains(document.activeElement) && document.activeElement?.ariaLabel;
    fill(details, errorCard(tree, look.node, look.column), nodeCard(tree, look.node, look.column, names, choose));
    [...details.querySelectorAll("canvas")].find((it) => it.ariaLabel === focused)?.focus();
  }

  function makeRows() {
    shown = visible(tree.roots, open);
    look.ranges = rangesOf(shown, look.measure);
    const { scrollTop } = rows;
    fill(rows, shown.map(row));
    rows.scrollTop = scrollTop;
  }

  function redrawRow(/** @type {ModelNode} */ node) {
    const element = rows.children[shown.indexOf(node)];
    element?.setAttribute("aria-selected", String(node === look.node));
    /** @type {Surface | undefined} */ (element?.lastElementChild)?.redraw();
  }

  function arrive() {
    read();
    restoreScroll();
    if (state.get("down") === null && state.get("node") === null) revealChosen("center");
  }

  function row(/** @type {ModelNode} */ node) {
    const isOpen = node.children.length ? open.has(node.number) : null;
    const hasJump = tree.jump && lineOf(tree.nodes[tree.jump.node]).includes(node) && !isOpen;
    const onclick = () => (node.children.length ? toggle(node) : choose(node));
    return h(
      "div.node",
      { role: "treeitem", "aria-level": node.depth + 1, "aria-expanded": isOpen, "aria-selected": node === look.node },
      h(
        "span.name",
        { title: pathOf(node), style: `--depth: ${node.depth}`, onclick },
        hasJump && h("span.badge.bad", "jump"),
        node.name,
      ),
      heatStrip(node, look, choose),
    );
  }

  /** @type {<T>(list: T[], item: T, by: number) => T} */
  const beside = (list, item, by) => list[clamp(list.indexOf(item) + by, 0, list.length - 1)];
  const moveRow = (/** @type {number} */ by) => () => {
    choose(beside(shown, look.node, by));
    revealChosen("nearest");
  };
  const moveColumn = (/** @type {number} */ by) => () => choose(look.node, beside(tree.columns, look.column, by));
  onKeys(rows, {
    ArrowUp: moveRow(-1),
    ArrowDown: moveRow(1),
    ArrowLeft: moveColumn(-1),
    ArrowRight: moveColumn(1),
    Home: moveColumn(-Infinity),
    End: moveColumn(Infinity),
    " ": () => look.node.children.length && toggle(look.node),
    Enter: () => details.querySelector("a")?.click(),
  });

  const ends = [...new Set([tree.columns[0], tree.columns.at(-1) ?? 0])].map((it) => h("span", stepsText(tree, it)));
  const map = card(
    null,
    h("div.tools", chooser, legend),
    h("div.node.axis", h("span"), h("div", ends)),
    rows,
    note("Click a name or press Space to open it. Arrows move, and Enter opens the launch."),
    summary.figures.length === 0 && note("Only launches with dumps have values here. gputap run --values records all."),
  );
  return Object.assign(h("div.model", map, details), { open: arrive });
}

/** @param {ModelNode} node */
const hasModules = (node) => node.children.some((child) => child.isModule);

/**
 * The jump, or else the first NaN, or else the last step of the first phase that has modules.
 * @param {Tree} tree
 */
function firstChoice(tree) {
  if (tree.jump)
    return { node: tree.nodes[tree.jump.node], column: Math.floor((tree.jump.step ?? 0) / tree.stepsInColumn) };
  let first = { node: tree.roots.find(hasModules) ?? tree.roots[0], column: tree.columns.at(-1) ?? 0 };
  let earliest = [Infinity, Infinity];
  for (const node of tree.nodes) {
    const [, [columns, launches], [, nan]] = node.packed;
    const at = nan.findIndex(Boolean);
    if (at < 0 || columns[at] > earliest[0] || (columns[at] === earliest[0] && launches[at] > earliest[1])) continue;
    [first, earliest] = [{ node, column: columns[at] }, [columns[at], launches[at]]];
  }
  return first;
}

/**
 * @param {Tree} tree
 * @param {ModelNode} chosen
 */
function openAtFirst(tree, chosen) {
  const all = tree.nodes.length <= FEW_ROWS ? tree.nodes : [];
  const open = [...all, ...lineOf(chosen).slice(0, -1)];
  let rows = tree.roots.length;
  for (let level = tree.roots; level.length; ) {
    const below = level.flatMap((node) => node.children);
    rows += below.length;
    if (rows > FIRST_ROWS) break;
    open.push(...level);
    level = below.filter(hasModules);
  }
  return open.map((node) => node.number);
}

/**
 * @param {ModelNode[]} nodes
 * @param {Set<number>} open
 * @returns {ModelNode[]}
 */
const visible = (nodes, open) =>
  nodes.flatMap((node) => (open.has(node.number) ? [node, ...visible(node.children, open)] : [node]));

/**
 * It has the scale of the chosen row's phase.
 * @param {import("./heat.js").Look} look
 */
function legendOf({ measure, ranges, node: { phase } }) {
  const range = ranges.get(phase) ?? [];
  const [low, high] = range.map((power) => measure.text(Number((10 ** power).toPrecision(6))));
  const colors = [0, 0.25, 0.5, 0.75, 1].map(heatColor);
  const scale = h("span.scale", { style: `background: linear-gradient(to right, ${colors})` });
  const key = h("span.key", h("i.zero"), "0", h("i.nan"), "NaN", h("i.inf"), "infinity");
  return [range.length > 0 && [h("span", `${phase}: ${low}`), scale, h("span", `${high}, log scale`)], key];
}

/**
 * @param {Tree} tree
 * @param {ModelNode} node
 * @param {number} column
 * @param {string[]} names Of the measures that the run has.
 * @param {(node: ModelNode, column: number) => void} choose
 */
function nodeCard(tree, node, column, names, choose) {
  const cells = cellsOf(node);
  const cell = cells.get(column);
  const valueText = (/** @type {Measure} */ measure, /** @type {Cell} */ of) => {
    const value = measure.of(of);
    return value === null ? null : measure.text(value);
  };
  const measures = names.map((name) => MEASURES[name]);
  const curve = (/** @type {Measure} */ measure) => {
    const known = [...cells].filter(([, it]) => measure.of(it) !== null || it.nan + it.inf).sort(([a], [b]) => a - b);
    if (known.length < 2 || !known.some(([, it]) => measure.of(it))) return null;
    const points = known.map(([at, it]) => ({
      launch: it.launch,
      column: at,
      place: stepsText(tree, at),
      text: `${stepsText(tree, at)}: ${valueText(measure, it) ?? "no finite value"}`,
      middle: measure.of(it) === null ? null : Math.log10(measure.of(it) ?? 0),
      alarm: it.nan ? "nan" : it.inf ? "bad" : null,
    }));
    const current = points.find((point) => point.column === column);
    const pick = (/** @type {{ column: number }} */ point) => choose(node, point.column);
    const options = { current, log: true, pick, tickText: measure.text };
    return [h("h2", measure.title), plot(`${measure.title} over the steps`, points, options)];
  };
  return card(
    null,
    h("h2.title", `${pathOf(node)}, ${stepsText(tree, column)}`),
    cell
      ? facts([
          ...measures.map((measure) => [measure.title, valueText(measure, cell)]),
          ["infinities", cell.inf ? integer(cell.inf) : null],
          ["see", link(launchAddress(node.process, cell.launch), `launch ${cell.launch}`)],
        ])
      : note("Nothing of it was recorded there."),
    measures.map(curve),
  );
}

/**
 * The error behind each operator of the chosen node's phase and step, in the order in which they ran.
 * @param {Tree} tree
 * @param {ModelNode} chosen
 * @param {number} column
 */
function errorCard(tree, chosen, column) {
  const points = [];
  for (const node of tree.nodes) {
    const [, [columns, launches], , [, , errors]] = node.packed;
    const at = columns.indexOf(column);
    const error = errors[at];
    if (error == null || lineOf(node)[0] !== lineOf(chosen)[0]) continue;
    const isJump = node.number === tree.jump?.node && column === Math.floor((tree.jump.step ?? 0) / tree.stepsInColumn);
    points.push({
      launch: launches[at],
      node,
      text: `${isJump ? "The jump: " : ""}${figure(error, 2)} after ${pathOf(node)}`,
      middle: Math.log10(error),
      alarm: isJump ? "bad" : null,
    });
  }
  if (points.length < 2) return null;
  points.sort((a, b) => a.launch - b.launch);
  const current = points.find((point) => point.node === chosen) ?? points.find((point) => point.alarm);
  const pick = (/** @type {{ node: ModelNode, launch: number }} */ it) => go(launchAddress(it.node.process, it.launch));
  const title = `The error along the model, ${stepsText(tree, column)}`;
  return card(title, plot(title, points, { current, log: true, pick }));
}
