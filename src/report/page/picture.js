// The zoomable picture of a dump. With two runs, its three panes move together.

import { viewState } from "./address.js";
import { choiceFields, readChoices, writeChoices } from "./choices.js";
import { drawPane, paintPane } from "./pane.js";
import { elementAt, sampleIndexer, slicePlane, spaceOf, wholePlane } from "./plane.js";

/** @import { Choices } from "./choices.js" */
/** @import { Pane } from "./pane.js" */
/** @import { Plane, Sampled, Space } from "./plane.js" */

/** The most pixels that a cell's side takes. */
const LARGEST_CELL = 240;

/** @param {Content} content */
export async function picture(content) {
  const grid = content.picture;
  if (!grid) return note("There was no room for this picture.");
  return loadSamples(content).then(
    (samples) => zoomable({ content, picture: grid, places: samples.places, space: spaceOf(content) }, samples),
    cannotShow,
  );
}

/**
 * @param {Space} space
 * @param {number[]} index
 */
function placeText(space, index) {
  if (space.isTensor) return `element [${index.join(", ")}]`;
  return `element ${elementAt(space, index)}${index.length > 1 ? ` (x ${index[0]}, y ${index[1]})` : ""}`;
}

/**
 * The samples that `n` visits: the differences if there are any, else the NaNs and infinities.
 * @param {Sampled} sampled
 * @param {Layer[]} sides
 */
function markedSamples(sampled, sides) {
  const [{ cells }, indexOf] = [wholePlane(sampled, sampled.picture.width), sampleIndexer(sampled)];
  const marked = [];
  for (const { isMarked } of sides.toReversed()) {
    for (let sample = 0; sample < cells; sample++) if (isMarked(sample) && indexOf(sample)) marked.push(sample);
    if (marked.length) break;
  }
  return marked;
}

/** @param {Sampled} sampled */
function shrunkNote({ picture: { factor }, places, space }) {
  const picked = places ? "a NaN, an infinity or the largest difference where there is one" : "the first";
  const slices = space.isTensor ? " A slice has gaps where none of those lies in it; gputap show --slice has all." : "";
  return factor > 1 && note(`Shrunk: a pixel shows one of ${factor} × ${factor} elements, ${picked}.${slices}`);
}

/**
 * @param {Sampled} sampled
 * @param {Samples} samples
 */
function zoomable(sampled, samples) {
  const [{ content, space }, state, indexOf] = [sampled, viewState(), sampleIndexer(sampled)];
  let choices = readChoices(state, sampled);
  let sides = layers(content, samples, choices.channel);
  let marked = markedSamples(sampled, sides);
  // A tensor opens on the slice that has something to see.
  const firstSlice = (marked.length > 0 && indexOf(marked[0])) || space.sizes.map(() => 0);
  /** @type {Plane} */
  let plane;
  /** @type {Pane[]} */
  let panes = [];
  let [paintedAs, paintedChannel] = ["", choices.channel];
  /** The cell under the pointer, or -1. */
  let pointed = -1;

  const chosen = () => (choices.index ? plane.cellOf(choices.index) : -1);
  const extent = () => [plane.width, Math.ceil(plane.cells / plane.width)];
  const middleOf = (/** @type {number} */ cell) => [(cell % plane.width) + 0.5, Math.floor(cell / plane.width) + 0.5];

  /** The centre is in cells. */
  function frame() {
    const [{ clientWidth: right, clientHeight: bottom }, [width, height]] = [canvases[0], extent()];
    const [zoom = 1, ...given] = choices.zoom;
    const centre = given.length ? given.map((at) => at / plane.factor) : [width / 2, height / 2];
    const scale = Math.min(right / width, bottom / height) * zoom;
    return {
      zoom,
      centre,
      scale,
      right,
      bottom,
      left: right / 2 - centre[0] * scale,
      top: bottom / 2 - centre[1] * scale,
    };
  }

  function repaint() {
    const { channel, row, axes } = choices;
    const index = choices.index ?? firstSlice;
    const key = JSON.stringify([channel, row, axes, space.isTensor && index.filter((_, axis) => !axes.includes(axis))]);
    if (key === paintedAs) return;
    if (channel !== paintedChannel) {
      sides = layers(content, samples, channel);
      marked = markedSamples(sampled, sides);
    }
    [paintedAs, paintedChannel, pointed] = [key, channel, -1];
    const isMarked = (/** @type {number} */ sample) => sides.some((side) => side.isMarked(sample));
    plane = space.isTensor ? slicePlane(sampled, axes, index, isMarked) : wholePlane(sampled, row);
    panes = sides.map((side) => paintPane(side, plane));
    for (const [at, pane] of panes.entries()) {
      fill(captions[at], pane.title && h("b", pane.title), channel !== "color" && legend(pane));
    }
  }

  function redraw() {
    for (const canvas of canvases) canvas.redraw();
    const cell = pointed < 0 ? chosen() : pointed;
    const index = cell < 0 ? null : plane.indexAt(cell);
    if (!index) return fill(readout, h("span.note", cell < 0 ? "Point at a value." : "The page has no value here."));
    const values = panes.map((pane) => [
      " ",
      h("span", pane.title ? ` ${pane.title}: ` : "= ", h("b", pane.text(cell))),
    ]);
    fill(readout, placeText(space, index), values);
  }

  function update() {
    repaint();
    show(choices, firstSlice);
    redraw();
  }

  /** @param {Partial<Choices>} changes */
  function change(changes) {
    Object.assign(choices, changes);
    if (changes.index) {
      pointed = -1;
      repaint();
      const { zoom, centre, scale, right, bottom } = frame();
      const [x, y] = middleOf(chosen()).map((at, axis) => Math.abs(at - centre[axis]) * scale);
      if (2 * x > right || 2 * y > bottom) choices.zoom = zoomed(zoom, middleOf(chosen()));
    }
    update();
    writeChoices(state, sampled, choices);
  }

  /**
   * @param {number} zoom
   * @param {number[]} centre
   */
  function zoomed(zoom, centre) {
    return zoom < 1.001 ? [] : [zoom, ...centre.map((at, axis) => clamp(at, 0, extent()[axis]) * plane.factor)];
  }

  /**
   * Keeps the given point of the canvas in place, or else moves to the chosen cell.
   * @param {number} wanted
   * @param {number[]} point
   */
  function zoomBy(wanted, ...point) {
    const { zoom, centre, scale, left, top } = frame();
    const by = clamp(wanted, 1 / zoom, Math.max(1, LARGEST_CELL / scale));
    const cell = chosen() < 0 ? pointed : chosen();
    const fixed = point.map((at, axis) => (at - [left, top][axis]) / scale);
    const towards = fixed.map((at, axis) => at + (centre[axis] - at) / by);
    if (point.length === 0) pointed = -1;
    change({ zoom: zoomed(zoom * by, point.length ? towards : cell < 0 ? centre : middleOf(cell)) });
  }

  /**
   * Stops at the edges, but a buffer without a shape goes on in its next row.
   * @param {number} across
   * @param {number} down
   */
  const step = (across, down) => (/** @type {KeyboardEvent} */ event) => {
    const [{ width, cells }, from] = [plane, chosen() < 0 ? pointed : chosen()];
    const isInside = (/** @type {number} */ cell) =>
      cell >= 0 && cell < cells && (!across || space.sizes.length === 1 || middleOf(cell)[1] === middleOf(from)[1]);
    const [x, y] = choices.zoom.length ? frame().centre.map(Math.floor) : [0, 0];
    let to = from < 0 ? Math.min(y * width + x, cells - 1) : from;
    for (let left = from < 0 ? 0 : event.shiftKey ? 10 : 1, cell = from; left > 0; ) {
      cell += across + down * width;
      if (!isInside(cell)) break;
      if (plane.indexAt(cell)) [to, left] = [cell, left - 1];
    }
    change({ index: plane.indexAt(to) ?? choices.index });
  };

  function nextMarked() {
    const from = chosen() < 0 ? -1 : plane.sampleAt(chosen());
    if (marked.length) change({ index: indexOf(marked.find((sample) => sample > from) ?? marked[0]) });
  }

  /** @type {Gestures} */
  const gestures = {
    zoom: zoomBy,
    pan(x, y) {
      const { zoom, centre, scale } = frame();
      change({ zoom: zoomed(zoom, [centre[0] - x / scale, centre[1] - y / scale]) });
    },
    point(x, y) {
      const { scale, left, top } = frame();
      const [column, row] = [(x - left) / scale, (y - top) / scale].map(Math.floor);
      const cell = row * plane.width + column;
      pointed = column >= 0 && column < plane.width && row >= 0 && cell < plane.cells ? cell : -1;
      redraw();
    },
    click: () => pointed >= 0 && change({ index: plane.indexAt(pointed) ?? choices.index }),
  };

  const canvases = sides.map((side, at) => {
    const onpointerleave = () => gestures.point(-Infinity, 0);
    const canvas = surface("canvas", { "aria-label": side.title ?? "The values", onpointerleave }, (context) => {
      const framed = [chosen(), pointed].filter((cell) => cell >= 0);
      drawPane(context, panes[at], frame(), content.used_lanes, framed);
    });
    onGestures(canvas, gestures);
    return canvas;
  });
  const captions = sides.map(() => h("figcaption"));
  const readout = h("p.readout", { "aria-live": "polite" });
  const { fields, show } = choiceFields(sampled, change);
  const stage = h(
    "div.panes",
    { tabindex: 0, role: "application", "aria-label": "Picture: arrow keys move, plus and minus zoom" },
    canvases.map((canvas, at) => h("figure", canvas, captions[at])),
  );
  const [closer, further, fit] = [() => zoomBy(2), () => zoomBy(0.5), () => change({ zoom: [] })];
  onKeys(stage, { ArrowLeft: step(-1, 0), ArrowRight: step(1, 0), ArrowUp: step(0, -1), ArrowDown: step(0, 1) });
  onKeys(stage, { "+": closer, "=": closer, "-": further, 0: fit, n: nextMarked });
  update();

  /** @type {(text: string, title: string, onclick: () => void) => HTMLElement} */
  const button = (text, title, onclick) => h("button", { title, "aria-label": title, onclick }, text);
  const next = `Next ${content.sides.length > 1 ? "difference" : "NaN or infinity"}`;
  const hasInvalid = content.sides.some(({ statistics }) => statistics.nan + statistics.inf > 0);
  const tools = h(
    "div.tools",
    [button("+", "Zoom in (+)", closer), button("−", "Zoom out (-)", further), button("Fit", "Show all (0)", fit)],
    marked.length > 0 && button(next, `${next} (n)`, nextMarked),
    fields,
    hasInvalid && h("span.key", h("i.nan"), "NaN", h("i.inf"), "infinity"),
  );
  function restore() {
    choices = readChoices(state, sampled);
    update();
  }
  return Object.assign(h("div.picture", tools, stage, readout, shrunkNote(sampled)), { restore });
}
