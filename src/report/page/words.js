// Shows a command's answer in words. `src/document` defines the blocks.

import { launchAddress } from "./address.js";

/**
 * @typedef {{ text: string, process?: number | null, tail?: string }} Line The launches in `text` are of `process`.
 * @typedef {{ heads: string[], aligns: string[], rows: string[][], process?: number }} WordsTable
 * @typedef {{ line?: Line, section?: { head: Line, body: Block[] }, table?: WordsTable }} Block
 */

/** The flag `--launch 7` is part of a command, and stays plain. */
const LAUNCH = /(?<![\w-])(launch \d+)\b/;

/**
 * A line's text, in which each launch leads to its view.
 * @param {Line} line
 */
export function linked({ text, process, tail }) {
  if (!process) return [text, tail];
  const toLaunch = (/** @type {string} */ name) => link(launchAddress(process, Number(name.split(" ")[1])), name);
  return [text.split(LAUNCH).map((part, at) => (at % 2 ? toLaunch(part) : part)), tail];
}

/**
 * @param {Line} line
 * @param {number} process
 * @param {number} launch
 */
export const namesLaunch = (line, process, launch) =>
  line.process === process && line.text.split(LAUNCH).includes(`launch ${launch}`);

/**
 * @param {Block[]} blocks
 * @returns {HTMLElement | false}
 */
export function words(blocks) {
  const show = (/** @type {Block} */ { line, section, table }) => [
    line && h("p", linked(line)),
    section && [h("p", linked(section.head)), words(section.body)],
    table && wordsTable(table),
  ];
  return blocks.length > 0 && h("div.words", blocks.map(show));
}

/** @param {string} text */
function bar(text) {
  const rest = text.replace(/^#*/, "");
  return [h("i", { style: `--length: ${text.length - rest.length}` }), rest.replace("<- ", "← ")];
}

/** @param {WordsTable} cells */
function wordsTable({ heads, aligns, rows, process }) {
  /** @type {(at: number, text: string | undefined) => unknown} */
  const cell = (at, text) => {
    if (text && process && heads[at] === "launch") return link(launchAddress(process, Number(text)), text);
    return text && aligns[at] === "bar" ? bar(text) : text;
  };
  /** @type {Column<string[]>[]} */
  const columns = heads.map((head, at) => [head, (row) => cell(at, row[at]), aligns[at]]);
  return table(rows, columns);
}
