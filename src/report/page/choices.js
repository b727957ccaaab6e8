// What the user has chosen to see of a dump: the fields above its picture, and their place in the address.

import { LONGEST_SIDE } from "./plane.js";

/** @import { ViewState } from "./address.js" */
/** @import { Sampled } from "./plane.js" */

/**
 * @typedef {object} Choices
 * @property {string} channel A lane, "color" or "magnitude".
 * @property {number} row The length of a row, in cells.
 * @property {number[]} axes Those of a tensor that run down and across.
 * @property {number[] | null} index The chosen element. A tensor's slice goes through it.
 * @property {number[]} zoom The zoom and the centre, in elements. Empty when all is in sight.
 */

/** @param {Content} content */
function channelsOf({ color_lanes, complex, used_lanes }) {
  const lanes = Array.from({ length: used_lanes }, (_, lane) => [String(lane), `lane ${lane}`]);
  return [...(color_lanes ? [["color", "color"]] : complex ? [["magnitude", "magnitude"]] : []), ...lanes];
}

/** @param {Sampled} sampled */
const canFold = ({ picture, space }) => picture.factor === 1 && space.sizes.length === 1;

/**
 * @param {Sampled} sampled
 * @param {number} row
 */
function soundRow({ space: { sizes } }, row) {
  return clamp(Math.floor(row) || 1, Math.ceil(sizes[0] / LONGEST_SIDE), Math.min(sizes[0], LONGEST_SIDE));
}

/**
 * @param {Sampled} sampled
 * @returns {Choices}
 */
function defaults({ content, picture, space: { sizes, isTensor } }) {
  const longerLast = [...sizes.keys()].sort((a, b) => Number(sizes[a] > 1) - Number(sizes[b] > 1));
  const axes = isTensor ? longerLast.slice(-2).sort((a, b) => a - b) : [];
  return { channel: channelsOf(content)[0][0], row: picture.width, axes, index: null, zoom: [] };
}

/**
 * The address's choices hold for every dump of their shape. A link may have been edited, so each is checked.
 * @param {ViewState} state
 * @param {Sampled} sampled
 * @returns {Choices}
 */
export function readChoices(state, sampled) {
  const [choices, { sizes, isTensor }] = [defaults(sampled), sampled.space];
  if (state.get("shape") !== sizes.join("x")) return choices;
  const [[row], axes, index, zoom] = ["row", "axes", "at", "zoom"].map(state.numbers);
  const isBelow = (/** @type {number} */ at, /** @type {number} */ end) => Number.isInteger(at) && at >= 0 && at < end;
  choices.channel = channelsOf(sampled.content).find(([it]) => it === state.get("lane"))?.[0] ?? choices.channel;
  if (row && canFold(sampled)) choices.row = soundRow(sampled, row);
  const areAxes = axes.length === 2 && axes[0] !== axes[1] && axes.every((axis) => isBelow(axis, sizes.length));
  if (isTensor && areAxes) choices.axes = axes;
  if (index.length === sizes.length && index.every((at, axis) => isBelow(at, sizes[axis]))) choices.index = index;
  if (zoom.length === 3 && zoom[0] > 1 && zoom[0] < 1e5) choices.zoom = zoom;
  return choices;
}

/**
 * @param {ViewState} state
 * @param {Sampled} sampled
 * @param {Choices} choices
 */
export function writeChoices(state, sampled, { channel, row, axes, index, zoom }) {
  const usual = defaults(sampled);
  state.set({
    shape: sampled.space.sizes.join("x"),
    lane: channel === usual.channel ? null : channel,
    row: row === usual.row ? null : row,
    axes: String(axes) === String(usual.axes) ? null : axes,
    at: index,
    zoom: zoom.map((number) => Number(number.toFixed(3))),
  });
}

/**
 * @param {string} name
 * @param {number} most
 * @param {(value: number) => void} onchange
 */
function numberField(name, most, onchange) {
  const change = () => onchange(clamp(Math.floor(Number(field.value)), 0, most));
  const attributes = { type: "number", name, min: 0, max: most, onchange: change };
  const field = /** @type {HTMLInputElement} */ (h("input", attributes));
  return field;
}

/**
 * The fields, and `show`, which sets them.
 * @param {Sampled} sampled
 * @param {(changes: Partial<Choices>) => void} change
 */
export function choiceFields(sampled, change) {
  const { names, sizes, isTensor } = sampled.space;
  let [axes, index] = [[0], [0]];
  const indices = names.map((name, axis) =>
    numberField(name, sizes[axis] - 1, (at) => change({ index: index.with(axis, at) })),
  );
  const channel = select("Channel", Object.fromEntries(channelsOf(sampled.content)), () =>
    change({ channel: channel.value }),
  );
  const row = numberField("row", LONGEST_SIDE, (length) => change({ row: soundRow(sampled, length), zoom: [] }));
  const titles = Object.fromEntries(names.map((name, axis) => [axis, `${name} (${sizes[axis]})`]));
  const sides = ["rows", "columns"].map((name, side) => select(name, titles, () => turn(side)));

  /** @param {number} side Choosing the other side's axis swaps the two. */
  function turn(side) {
    const axis = Number(sides[side].value);
    change({ axes: axes[1 - side] === axis ? axes.toReversed() : axes.with(side, axis), zoom: [] });
  }

  /**
   * @param {Choices} choices
   * @param {number[]} slice The index that stands in while none is chosen.
   */
  function show(choices, slice) {
    [axes, index] = [choices.axes, choices.index ?? slice];
    [channel.value, row.value] = [choices.channel, String(choices.row)];
    for (const [side, axis] of axes.entries()) sides[side].value = String(axis);
    for (const [axis, field] of indices.entries()) {
      field.value = choices.index || (isTensor && !axes.includes(axis)) ? String(index[axis]) : "";
    }
  }

  const labelled = (/** @type {HTMLElement} */ field) =>
    h("label", `${field.ariaLabel ?? field.getAttribute("name")} `, field);
  const fields = [indices.map(labelled), canFold(sampled) && labelled(row), isTensor && sides.map(labelled)];
  return { fields: h("div.tools", fields, sampled.content.used_lanes > 1 && channel), show };
}
