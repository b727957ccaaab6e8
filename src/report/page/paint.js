// Turns a dump's samples into pixels.

const NAN_COLOR = summary.colors.nan,
  INF_COLOR = summary.colors.inf,
  COLOR_MAP = summary.colors.map;
const cssColor = (rgb) => `rgb(${rgb.join(" ")})`;

function shade(value, [low, high]) {
  const share = high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
  return Math.round(clamp(share, 0, 1) * 255);
}

/**
 * One picture for each side, and one of their difference. Each has a `title`, the `range` of its scale, a cell's
 * `color(cell)` and `text(cell)`, and `isMarked(cell)`. `channel` is a lane, "color" or "magnitude".
 */
function layers(content, { values }, channel) {
  const { lanes, used_lanes: used, sides } = content;
  const all = Array.from({ length: used }, (_, lane) => lane),
    shown = channel in all ? [Number(channel)] : all;
  const finite = sides.map((side) => side.statistics).filter((statistics) => statistics.finite);
  let range = [Math.min(...finite.map((it) => it.min)), Math.max(...finite.map((it) => it.max))];
  if (channel === "magnitude") range = [0, Math.max(...range.map(Math.abs)) * Math.SQRT2];
  if (channel === "color" && content.lane_type === "u8") range = [0, 255];

  const ofSide = (items, side) => {
    const value = (cell, lane) => Number(items[cell * lanes + lane]);
    const isMarked = (cell) => shown.some((lane) => !Number.isFinite(value(cell, lane)));
    function color(cell) {
      if (isMarked(cell)) return shown.some((lane) => Number.isNaN(value(cell, lane))) ? NAN_COLOR : INF_COLOR;
      if (channel === "color") return content.color_lanes.map((lane) => shade(value(cell, lane), range));
      return COLOR_MAP[
        shade(channel in all ? value(cell, shown[0]) : Math.hypot(value(cell, 0), value(cell, 1)), range)
      ];
    }
    const texts = (cell) => all.map((lane) => exactText(items, cell * lanes + lane)).join(", ");
    const text = (cell) => (used > 1 ? `(${texts(cell)})` : texts(cell));
    return { title: sides.length > 1 ? summary.runs[side].name : null, range, color, text, isMarked };
  };
  if (values.length === 1) return values.map(ofSide);

  const [a, b] = values;
  const distance = (at) => (a[at] === b[at] || Object.is(a[at], b[at]) ? 0 : Math.abs(Number(a[at] - b[at])));
  const error = (cell) => Math.max(...shown.map((lane) => distance(cell * lanes + lane)));
  const errors = Float64Array.from({ length: a.length / lanes }, (_, cell) => error(cell));
  const scale = [0, errors.reduce((most, error) => (Number.isFinite(error) ? Math.max(most, error) : most), 0)];
  function color(cell) {
    if (!Number.isFinite(errors[cell])) return NAN_COLOR;
    return errors[cell] ? COLOR_MAP[96 + Math.round((shade(errors[cell], scale) * 159) / 255)] : [0, 0, 0];
  }
  const difference = { title: "difference", range: scale, color, text: (cell) => figure(errors[cell]), firstShade: 96 };
  return [...values.map(ofSide), { ...difference, isMarked: (cell) => errors[cell] !== 0 }];
}

/** A canvas with a pixel for each of the cells, and the marked ones among them. */
function paint(layer, cells, width) {
  const image = new ImageData(width, Math.ceil(cells / width)),
    marked = [];
  for (let cell = 0; cell < cells; cell++) {
    const rgb = layer.color(cell);
    if (!rgb) continue;
    image.data.set(rgb, 4 * cell);
    image.data[4 * cell + 3] = 255;
    if (layer.isMarked(cell)) marked.push(cell);
  }
  const bitmap = new OffscreenCanvas(image.width, image.height);
  bitmap.getContext("2d").putImageData(image, 0, 0);
  return { ...layer, bitmap, marked };
}

function legend({ range: [low, high], firstShade = 0 }) {
  const bar = h("span.scale"),
    stops = COLOR_MAP.slice(firstShade).filter((_, step) => step % 15 === 0);
  bar.style.background = `linear-gradient(to right, ${stops.map(cssColor).join()})`;
  return high > low && [figure(low, 4), bar, figure(high, 4)];
}
