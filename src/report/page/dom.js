// Elements, canvases and the text of numbers. A run's text only ever enters the page as text nodes.

/** `h("p.note", { title: "…" }, "text", child)`. Children that are null or false are left out. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const card = (title, ...content) => h("section.card", title && h("h2", title), content);
const note = (text) => h("p.note", text);
const link = (target, text) => h("a", { href: `#${target}` }, text);

/** A list of names and values. Those without a value are left out. */
function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  return h(
    "dl",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** A column is `[heading, cell of a row, class]`. Columns that no row fills are left out. */
function table(rows, columns) {
  const used = columns.filter(([, cell]) => rows.some((row) => cell(row) != null));
  const line = (tag, text) =>
    h(
      "tr",
      used.map((column) => h(tag, { class: column[2], "data-heading": column[0] || null }, text(column))),
    );
  const body = rows.map((row) => line("td", ([, cell]) => cell(row)));
  return h(
    "div.scroll",
    h(
      used.length > 3 ? "table.many" : "table",
      used.some(([heading]) => heading) && h("thead", line("th", ([heading]) => heading)),
      h("tbody", body),
    ),
  );
}

function select(label, choices, onchange) {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label, onchange }, options);
}

/** Runs the action that is named after the key, if there is one. */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** A canvas that calls `draw(context, width, height)` when it is resized, when the theme changes, and on `redraw()`. */
function surface(selector, attributes, draw) {
  const canvas = h(selector, { role: "img", ...attributes });
  canvas.redraw = () => {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (width === 0) return;
    [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    draw(context, width, height);
  };
  new ResizeObserver(canvas.redraw).observe(canvas);
  return canvas;
}

/** The wheel zooms, dragging pans, and the pointer points. A click is a press that did not drag. */
function onGestures(canvas, { zoom, pan, point, click }) {
  let dragged = 0;
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(
      Math.exp((-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY), 100)) / 300),
      event.offsetX,
      event.offsetY,
    );
  };
  canvas.onpointerdown = (event) => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (event.buttons) {
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      pan(event.movementX, event.movementY);
    }
    point(event.offsetX, event.offsetY);
  };
  canvas.onclick = (event) => {
    point(event.offsetX, event.offsetY);
    if (dragged < 4) click?.();
  };
}

/** About `count` round numbers from `low` to `high`. */
function ticks(low, high, count) {
  const rough = high / count - low / count;
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  const all = Array.from({ length: count + 1 }, (_, at) => (Math.ceil(low / step) + at) * step);
  return all.filter((tick) => tick <= high);
}

const integer = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${integer(count)} ${noun}${count === 1 ? "" : /(ch|s)$/.test(noun) ? "es" : "s"}`;

function figure(value, digits = 6) {
  if (value == null) return null;
  if (!Number.isFinite(value) || (Number.isInteger(value) && Math.abs(value) < 1e7)) return String(value);
  const short = Number(value.toPrecision(digits));
  return Math.abs(short) >= 1e-4 && Math.abs(short) < 1e7 ? String(short) : short.toExponential();
}

function withUnit(value, base, units, digits) {
  if (value == null) return null;
  const power = clamp(Math.floor(Math.log(Math.abs(value)) / Math.log(base) + 1e-9), 0, units.length - 1);
  return `${Number((value / base ** power).toPrecision(digits))} ${units[power]}`;
}

const duration = (ns, digits = 3) => withUnit(ns, 1000, ["ns", "µs", "ms", "s"], digits);
const size = (bytes) => withUnit(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], 4);
