// What a search finds.

/** @typedef {{ words: string[], launch?: number, step?: number }} Query */

/** Each word takes a bit of a number. */
const MOST_WORDS = 30;

/** What stands for a kind of row, though none of its texts need hold it. */
const KIND_WORDS = {
  error: /^(errors?|fail(s|ed|ures?)?)$/,
  unfinished: /^unfinished$/,
  launch: /^launch(es)?$/,
  mark: /^marks?$/,
};

/**
 * A query's words, the launch that it names as `#7` or `launch 7`, and the step that it names as `step 7`.
 * @param {string} text
 * @returns {Query}
 */
export function parseQuery(text) {
  let rest = text.toLowerCase().replace(/\b\d{1,3}(,\d{3})+\b/g, (number) => number.replaceAll(",", ""));
  const take = (/** @type {RegExp} */ pattern) => {
    const found = pattern.exec(rest);
    rest = rest.replace(pattern, " ");
    return found ? Number(found[1]) : undefined;
  };
  const launch = take(/(?<!\S)(?:launch\s+#?|#)(\d+),?(?!\S)/);
  const step = take(/(?<!\S)step\s+(\d+),?(?!\S)/);
  // A title such as `launch 7 (blur), argument 1 "out"` finds what its words do.
  const bare = rest.split(/\s+/).map((word) => word.replace(/^[("]+|[)",:]+$/g, ""));
  return { words: bare.filter(Boolean).slice(0, MOST_WORDS), launch, step };
}

/**
 * Tells whether a word is a row's launch number, or the start of its time in seconds. Null if it can be neither.
 * @param {Events} events
 * @param {string} word
 * @returns {((row: number) => boolean) | null}
 */
function numberTest(events, word) {
  const number = Number(word);
  if (/^\d+$/.test(word)) return (row) => number > 0 && events.launch[row] === number;
  if (!/^\d+\.\d+$/.test(word)) return null;
  const seconds = (/** @type {number} */ row) => events.start[row] / 1e9;
  return (row) => Math.abs(seconds(row) - number) < 0.2 && seconds(row).toFixed(6).startsWith(word);
}

/**
 * The rows of the wanted kinds that show every word. Each distinct text is searched once.
 * @param {Events & { step: Float64Array }} events
 * @param {string[]} kinds
 * @param {Query} query
 */
export function findEvents(events, kinds, { words, launch, step }) {
  const wanted = KINDS.map((kind) => kinds.includes(kind));
  const [ofText, ofKind] = [new Uint32Array(events.texts.length), new Uint32Array(KINDS.length)];
  const numbers = [];
  for (const [bit, word] of words.entries()) {
    const pattern = new RegExp(word.replace(/[^\w\u0080-\uffff]/g, "\\$&"), "i");
    for (let at = 0; at < ofText.length; at++) if (pattern.test(events.texts[at])) ofText[at] |= 1 << bit;
    for (const [kind, names] of Object.entries(KIND_WORDS)) if (names.test(word)) ofKind[KIND[kind]] |= 1 << bit;
    const holds = numberTest(events, word);
    if (holds) numbers.push({ bit, holds });
  }
  const { kind, track, name, result, detail } = events;
  const [all, found] = [2 ** words.length - 1, new Uint32Array(events.count)];
  let count = 0;
  for (let row = 0; row < events.count; row++) {
    if (!wanted[kind[row]]) continue;
    if (launch !== undefined && (kind[row] !== KIND.launch || events.launch[row] !== launch)) continue;
    if (step !== undefined && events.step[row] !== step) continue;
    let bits = ofKind[kind[row]] | ofText[track[row]] | ofText[name[row]] | ofText[result[row]] | ofText[detail[row]];
    for (const { bit, holds } of numbers) if (holds(row)) bits |= 1 << bit;
    if (bits === all) found[count++] = row;
  }
  return found.subarray(0, count);
}
