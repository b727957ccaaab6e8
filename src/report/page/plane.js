// Which of a dump's elements a picture shows, and where: all of them in rows, or one slice of a tensor.

/**
 * @typedef {object} Space How a dump's elements are indexed: by a tensor's axes, by x and y, or by their number.
 * @property {string[]} names
 * @property {number[]} sizes
 * @property {number[]} strides
 * @property {boolean} isTensor
 *
 * @typedef {object} Plane A picture's cells, row by row.
 * @property {number} width
 * @property {number} cells
 * @property {number} factor The side of a cell, in elements.
 * @property {(cell: number) => number} sampleAt -1 where the page has none.
 * @property {(cell: number) => number[] | null} indexAt
 * @property {(index: number[]) => number} cellOf
 *
 * @typedef {{ content: Content, picture: Grid, places: Uint32Array | null, space: Space }} Sampled
 */

/** Browsers refuse a much larger canvas. */
export const LONGEST_SIDE = 8192;
const MOST_CELLS = 2 ** 22;

/**
 * @param {Content} content
 * @returns {Space}
 */
export function spaceOf({ layout, width, height }) {
  if (layout && layout.shape.length > 1) {
    const names = layout.shape.map((_, axis) => `axis ${axis}`);
    return { names, sizes: layout.shape, strides: layout.strides, isTensor: true };
  }
  if (height > 1) return { names: ["x", "y"], sizes: [width, height], strides: [1, width], isTensor: false };
  return { names: ["element"], sizes: [width], strides: [1], isTensor: false };
}

/**
 * @param {Space} space
 * @param {number[]} index
 */
export const elementAt = ({ strides }, index) => index.reduce((sum, at, axis) => sum + at * strides[axis], 0);

/**
 * Returns what gives a sample's index, which is null in a view's gaps and past the end.
 * @param {Sampled} sampled
 */
export function sampleIndexer({ picture: { factor, width, columns }, places, space: { sizes, strides } }) {
  const axes = [...sizes.keys()].filter((axis) => sizes[axis] > 1 && strides[axis] > 0);
  axes.sort((a, b) => strides[b] - strides[a]);
  return (/** @type {number} */ sample) => {
    const [place, index] = [places?.[sample] ?? 0, sizes.map(() => 0)];
    const row = Math.floor(sample / width) * factor + Math.floor(place / factor);
    let rest = row * columns + (sample % width) * factor + (place % factor);
    for (const axis of axes) {
      index[axis] = Math.min(Math.floor(rest / strides[axis]), sizes[axis] - 1);
      rest -= index[axis] * strides[axis];
    }
    return rest === 0 ? index : null;
  };
}

/**
 * The cell of the element at a position, where the elements lie in rows of `columns`.
 * @param {number} position
 * @param {number} columns
 * @param {number} factor
 */
function cellAt(position, columns, factor) {
  const [x, y] = [position % columns, Math.floor(position / columns)].map((at) => Math.floor(at / factor));
  return y * Math.ceil(columns / factor) + x;
}

/**
 * @param {Sampled} sampled
 * @param {number} width It can differ from the picture's only if that is not shrunk.
 * @returns {Plane}
 */
export function wholePlane(sampled, width) {
  const { content, picture, space } = sampled;
  const { factor, columns } = picture;
  return {
    width,
    factor,
    cells: factor === 1 ? content.width * content.height : picture.width * picture.height,
    sampleAt: (cell) => cell,
    indexAt: sampleIndexer(sampled),
    cellOf: (index) => cellAt(elementAt(space, index), columns, factor),
  };
}

/**
 * The slice through `index` along two axes. That of a shrunk picture has those of the samples that lie in it.
 * @param {Sampled} sampled
 * @param {number[]} axes Those of the rows and of the columns.
 * @param {number[]} index
 * @param {(sample: number) => boolean} isMarked Such a sample wins its cell.
 * @returns {Plane}
 */
export function slicePlane(sampled, [down, across], index, isMarked) {
  const { picture, space } = sampled;
  const [rows, length] = [space.sizes[down], space.sizes[across]];
  const factor = Math.max(picture.factor, Math.ceil(Math.sqrt((rows * length) / MOST_CELLS)));
  const columns = Math.max(rows, length) / factor > LONGEST_SIDE ? Math.ceil(Math.sqrt(rows * length)) : length;
  const width = Math.ceil(columns / factor);
  const cellOf = (/** @type {number[]} */ at) => cellAt(at[down] * length + at[across], columns, factor);
  if (factor === 1) {
    const start = elementAt(space, index.with(down, 0).with(across, 0));
    const [rowStride, stride] = [space.strides[down], space.strides[across]];
    /** @type {Plane["indexAt"]} */
    const indexAt = (cell) => index.with(down, Math.floor(cell / length)).with(across, cell % length);
    /** @type {Plane["sampleAt"]} */
    const sampleAt = (cell) => start + Math.floor(cell / length) * rowStride + (cell % length) * stride;
    return { width, factor, cells: rows * length, cellOf, indexAt, sampleAt };
  }
  const samples = new Int32Array(width * Math.ceil((rows * length) / columns / factor)).fill(-1);
  const indexOf = sampleIndexer(sampled);
  const isFree = (/** @type {number} */ axis) => axis === down || axis === across || space.strides[axis] === 0;
  for (let sample = 0; sample < picture.width * picture.height; sample++) {
    const at = indexOf(sample);
    if (!at?.every((it, axis) => it === index[axis] || isFree(axis))) continue;
    const cell = cellOf(at);
    if (samples[cell] < 0 || isMarked(sample)) samples[cell] = sample;
  }
  /** @type {Plane["indexAt"]} */
  const indexAt = (cell) => {
    const at = samples[cell] < 0 ? null : indexOf(samples[cell]);
    return at && index.with(down, at[down]).with(across, at[across]);
  };
  return { width, factor, cells: samples.length, cellOf, indexAt, sampleAt: (cell) => samples[cell] };
}
