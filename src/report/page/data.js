// What the command put into the page. Only the summary is read at the start.

const summary = JSON.parse(document.getElementById("summary").textContent);
const [run, otherRun] = summary.runs;
// The comparison's text speaks of A and B.
if (otherRun) [run.name, otherRun.name] = [`A (${run.name})`, `B (${otherRun.name})`];
const isParsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

function once(make) {
  let made;
  return () => (made ??= make());
}

async function unpack(name) {
  await isParsed;
  const element = document.getElementById(name);
  // The part that a cut goes through is the last.
  if (!element?.nextElementSibling) throw new Error("The file is cut short. Ask for it again.");
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw")));
}

const cannotShow = (error) => h("p.error", `This part cannot be shown. ${error.message}`);
const unpackJson = async (name) => (await unpack(name)).json();

const KINDS = ["call", "error", "unfinished", "launch", "mark", "kernel", "copy", "wait"];
const KIND = Object.fromEntries(KINDS.map((name, number) => [name, number]));
const NUMBER_COLUMNS = ["kind", "process", "launch", "duration", "thread", "enqueued"];
const TEXT_COLUMNS = ["track", "name", "result", "detail"];

/** All calls, launches, marks and device times, by column. A text column holds positions in `texts`. */
const loadEvents = once(async () => {
  const events = { count: summary.rows, texts: [], start: new Float64Array(summary.rows) };
  for (const column of NUMBER_COLUMNS) events[column] = new Float64Array(events.count);
  for (const column of TEXT_COLUMNS) events[column] = new Uint32Array(events.count);
  let first = 0;
  for (const sheet of Array.from({ length: summary.sheets }, (_, number) => unpack(`sheet${number}`))) {
    const [numbers, steps, texts] = await (await sheet).json();
    NUMBER_COLUMNS.forEach((column, at) => events[column].set(numbers[at], first));
    for (let row = 0, time = 0; row < steps.length; row++) events.start[first + row] = time += steps[row];
    TEXT_COLUMNS.forEach((name, at) => {
      const [cells, column, base] = [texts[at], events[name], events.texts.length];
      for (let row = 0; row < cells.length; row++) {
        column[first + row] = typeof cells[row] === "string" ? events.texts.push(cells[row]) - 1 : base + cells[row];
      }
    });
    first += steps.length;
  }
  events.text = (column, row) => events.texts[events[column][row]];
  // A launch's row, and that of its device time, name each other.
  events.twin = new Int32Array(events.count).fill(-1);
  const launches = new Map();
  for (let row = 0; row < events.count; row++) {
    if (events.launch[row] === 0 || !summary.timed) continue;
    const key = events.process[row] * 2 ** 36 + events.launch[row];
    if (!launches.has(key)) launches.set(key, row);
    else events.twin[(events.twin[row] = launches.get(key))] = row;
  }
  return events;
});

/** `entries` has one for each dump. Equal dumps share one of the `contents`. */
const loadDumps = once(async () => {
  const [entries, contents] = await unpackJson("catalog");
  contents.forEach((content, number) => content && (content.number = number));
  entries.forEach((entry, number) => Object.assign(entry, { number, content: contents[entry.content] }));
  return entries;
});

/** Reads a float of few bits. `hasInfinity` is false for e4m3, whose only special value is one NaN. */
function smallFloat(exponentBits, fractionBits, hasInfinity = true) {
  const [top, whole] = [2 ** exponentBits - 1, 2 ** fractionBits];
  return (bits) => {
    const [exponent, fraction] = [(bits >> fractionBits) & top, bits & (whole - 1)];
    const sign = bits >> (exponentBits + fractionBits) ? -1 : 1;
    if (exponent === top && (hasInfinity || fraction === whole - 1)) return fraction ? NaN : sign * Infinity;
    return sign * (fraction / whole + (exponent > 0)) * 2 ** (Math.max(exponent, 1) - (top >> 1));
  };
}

/** For each type of number, the array that holds it and what turns an item into its value. */
const NUMBERS = {
  u8: [Uint8Array],
  u16: [Uint16Array],
  u32: [Uint32Array],
  u64: [BigUint64Array],
  i8: [Int8Array],
  i16: [Int16Array],
  i32: [Int32Array],
  i64: [BigInt64Array],
  e4m3: [Uint8Array, smallFloat(4, 3, false)],
  e5m2: [Uint8Array, smallFloat(5, 2)],
  f16: [Uint16Array, smallFloat(5, 10)],
  bf16: [Uint16Array, smallFloat(8, 7)],
  f32: [Float32Array],
  f64: [Float64Array],
};

/** Each side's numbers by cell and lane, and where in its cell each element lies. */
async function loadSamples({ number, lane_type, lanes, sides, picture }) {
  const bytes = await (await unpack(`picture${number}`)).arrayBuffer();
  const [cells, [Items, value]] = [picture.width * picture.height, NUMBERS[lane_type]];
  const [start, length] = [picture.searched ? 4 * cells : 0, cells * lanes * Items.BYTES_PER_ELEMENT];
  const items = sides.map((_, side) => new Items(bytes.slice(start + side * length, start + (side + 1) * length)));
  const values = value ? items.map((bits) => Float32Array.from(bits, value)) : items;
  return { values, places: picture.searched ? new Uint32Array(bytes, 0, cells) : null };
}

/** The shortest text that reads back as the same item of `array`. */
function exactText(array, at) {
  const value = array[at];
  if (Object.is(value, -0)) return "-0";
  if (!(array instanceof Float32Array) || !Number.isFinite(value)) return String(value);
  for (let digits = 1; ; digits++) if (Math.fround(value.toPrecision(digits)) === value) return figure(value, digits);
}
