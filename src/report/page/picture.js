// The zoomable picture of a dump. With two runs, its three panes move together.

/** Up to this many marked cells get a ring while they are too small to see. */
const MOST_RINGS = 64;

async function picture(content) {
  if (!content.picture) return note("There was no room for this picture.");
  const samples = await loadSamples(content),
    { factor, columns } = content.picture;
  const elements = content.width * content.height;
  const cells = factor === 1 ? elements : content.picture.width * content.picture.height;
  let width = content.picture.width,
    channel = content.color_lanes ? "color" : content.complex ? "magnitude" : "0";
  // The zoom is 1 when all is in sight. The centre is in cells.
  let panes = [],
    zoom,
    centre,
    cursor = null;
  const height = () => Math.ceil(cells / width);
  const [stage, readout] = [h("div.panes"), h("p.readout", { "aria-live": "polite" })];

  function frame() {
    const { clientWidth, clientHeight } = panes[0].canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height()) * zoom;
    return { scale, left: clientWidth / 2 - centre[0] * scale, top: clientHeight / 2 - centre[1] * scale };
  }

  function elementOf(cell) {
    if (factor === 1) return cell;
    const place = samples.places?.[cell] ?? 0;
    return (
      (Math.floor(cell / width) * factor + Math.floor(place / factor)) * columns +
      (cell % width) * factor +
      (place % factor)
    );
  }

  function drawValues(pane, context, { scale, left, top }, right, bottom) {
    context.textAlign = "center";
    for (let y = Math.max(0, Math.floor(-top / scale)); y < height() && top + y * scale < bottom; y++) {
      for (let x = Math.max(0, Math.floor(-left / scale)); x < width && left + x * scale < right; x++) {
        if (y * width + x >= cells) return;
        const [red, green] = pane.color(y * width + x);
        context.fillStyle = red + 2 * green > 380 ? "black" : "white";
        context.fillText(pane.text(y * width + x), left + (x + 0.5) * scale, top + (y + 0.5) * scale, scale - 6);
      }
    }
  }

  function draw(pane, context, right, bottom) {
    const { scale, left, top } = frame();
    const corner = (cell) => [left + (cell % width) * scale, top + Math.floor(cell / width) * scale];
    context.imageSmoothingEnabled = scale < 1;
    context.drawImage(pane.bitmap, left, top, width * scale, height() * scale);
    const marked = scale < 10 ? pane.marked : [];
    for (const cell of marked.filter((_, at) => at % Math.ceil(marked.length / 20_000) === 0)) {
      const [x, y] = corner(cell);
      context.fillStyle = context.strokeStyle = cssColor(pane.color(cell));
      if (scale < 1) context.fillRect(x, y, 1, 1);
      const hasNeighbour = (step) => scale > 3 && marked.includes(cell + step);
      if (marked.length > MOST_RINGS || [-1, 1, -width, width].some(hasNeighbour)) continue;
      context.lineWidth = 2;
      context.beginPath();
      context.arc(x + scale / 2, y + scale / 2, 11, 0, 2 * Math.PI);
      context.stroke();
    }
    if (scale > 48 * Math.min(content.used_lanes, 3)) drawValues(pane, context, frame(), right, bottom);
    if (cursor === null) return;
    for (const [style, lineWidth] of [
      ["black", 3],
      ["white", 1],
    ]) {
      Object.assign(context, { strokeStyle: style, lineWidth });
      context.strokeRect(...corner(cursor).map((edge) => edge - 2), scale + 4, scale + 4);
    }
  }

  function update() {
    centre = [clamp(centre[0], 0, width), clamp(centre[1], 0, height())];
    panes.forEach((pane) => pane.canvas.redraw());
    if (cursor === null || elementOf(cursor) >= elements) return fill(readout, h("span.note", "Point at a value."));
    const [element, row] = [elementOf(cursor), content.height > 1 ? content.width : 0];
    const place = row ? ` (x ${element % row}, y ${Math.floor(element / row)})` : "";
    const values = panes.map((pane) => [pane.title ? `  ${pane.title}: ` : " = ", h("b", pane.text(cursor))]);
    fill(readout, `element ${element}${place}`, values);
  }

  /** Keeps the given point of the canvas in place, or else moves towards the cursor. */
  function zoomBy(wanted, x, y) {
    const { scale, left, top } = frame(),
      by = clamp(wanted, 1 / zoom, Math.max(1, 240 / scale));
    const fixed = x == null ? centre : [(x - left) / scale, (y - top) / scale];
    centre = fixed.map((at, axis) => at + (centre[axis] - at) / by);
    if (x == null && cursor !== null) centre = [(cursor % width) + 0.5, Math.floor(cursor / width) + 0.5];
    zoom *= by;
    if (zoom < 1.001) fit();
    else update();
  }

  function fit() {
    [zoom, centre] = [1, [width / 2, height() / 2]];
    update();
  }

  function goTo(cell) {
    cursor = clamp(cell, 0, cells - 1);
    zoomBy(1);
  }

  function nextMarked() {
    const { marked } = panes.findLast((pane) => pane.marked.length) ?? {};
    if (marked) goTo(marked.find((cell) => cursor === null || cell > cursor) ?? marked[0]);
  }

  const gestures = {
    zoom: zoomBy,
    pan: (x, y) => (centre = [centre[0] - x / frame().scale, centre[1] - y / frame().scale]),
    point(x, y) {
      const { scale, left, top } = frame(),
        [column, row] = [(x - left) / scale, (y - top) / scale].map(Math.floor);
      cursor = column >= 0 && column < width && row >= 0 && row * width + column < cells ? row * width + column : null;
      update();
    },
  };

  function build() {
    panes = layers(content, samples, channel).map((layer) => paint(layer, cells, width));
    for (const pane of panes) {
      pane.canvas = surface("canvas", { "aria-label": pane.title ?? "The values" }, (...args) => draw(pane, ...args));
      onGestures(pane.canvas, gestures);
    }
    const caption = (pane) => h("figcaption", pane.title && h("b", pane.title), channel !== "color" && legend(pane));
    fill(
      stage,
      panes.map((pane) => h("figure", pane.canvas, caption(pane))),
    );
    fit();
  }

  const step = (by) => (event) => goTo(cursor === null ? 0 : cursor + by() * (event.shiftKey ? 10 : 1));
  const [closer, further] = [() => zoomBy(2), () => zoomBy(0.5)];
  Object.assign(stage, {
    tabIndex: 0,
    role: "application",
    ariaLabel: "Picture: arrow keys move, plus and minus zoom",
  });
  onKeys(stage, {
    ArrowLeft: step(() => -1),
    ArrowRight: step(() => 1),
    ArrowUp: step(() => -width),
    ArrowDown: step(() => width),
    "+": closer,
    "=": closer,
    "-": further,
    0: fit,
    n: nextMarked,
  });
  build();

  const channels = Object.fromEntries(Array.from({ length: content.used_lanes }, (_, lane) => [lane, `lane ${lane}`]));
  const chooseChannel = (event) => ((channel = event.target.value), build());
  const channelChoice = select("Channel", { ...channels, [channel]: channels[channel] ?? channel }, chooseChannel);
  channelChoice.value = channel;
  function fold(event) {
    event.target.value = width = clamp(Math.floor(event.target.value), Math.ceil(cells / 8192), Math.min(cells, 8192));
    build();
  }
  const button = (text, title, onclick) => h("button", { title, "aria-label": title, onclick }, text);
  const target = content.sides.length > 1 ? "difference" : "NaN or infinity";
  const tools = h(
    "div.tools",
    button("+", "Zoom in (+)", closer),
    button("−", "Zoom out (-)", further),
    button("Fit", "Show all (0)", fit),
    panes.some((pane) => pane.marked.length) && button(`Next ${target}`, `Next ${target} (n)`, nextMarked),
    content.used_lanes > 1 && channelChoice,
    factor === 1 &&
      content.height === 1 &&
      h("label", "row ", h("input", { type: "number", value: width, onchange: fold })),
    content.sides.some(({ statistics }) => statistics.nan + statistics.inf > 0) &&
      h("span.key", h("i.nan"), "NaN", h("i.inf"), "infinity"),
  );
  const picked = samples.places ? "a NaN, an infinity or the largest difference where there is one" : "the first";
  const shrunk = factor > 1 && note(`Shrunk: a pixel shows one of ${factor} × ${factor} elements, ${picked}.`);
  return h("div.picture", tools, stage, readout, shrunk);
}
