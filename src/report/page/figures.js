// What `--values` has recorded of a launch's results. `src/report/figures.rs` packs it.

import { loadAround, sheetsOf } from "./sheets.js";

/**
 * @typedef {Record<"count" | "nan" | "inf" | "zeros", number[]> & Record<"min" | "max", (number | string | null)[]> &
 *   Record<"mean" | "rms" | "distance", (number | null)[]> & Record<"arg" | "type", string[]> &
 *   { name: (string | null)[] }} FigureColumns
 */

const sheets = sheetsOf("figures", (launches, /** @type {FigureColumns} */ columns) => ({ launches, ...columns }));

/** @param {number | string | null} value Integers come as text. */
const valueText = (value) => (typeof value === "string" ? value : (figure(value, 4) ?? "none"));

/**
 * @param {number} process
 * @param {number} launch
 */
export async function figuresCard(process, launch) {
  const sheet = (await loadAround(sheets, process, launch)).find((it) => it.launches.includes(launch));
  if (!sheet) return null;
  const rows = [...sheet.launches.keys()].filter((row) => sheet.launches[row] === launch);
  /** @param {number} row */
  const title = (row) => [
    argumentTitle({ arg: sheet.arg[row], name: sheet.name[row] }),
    sheet.nan[row] > 0 && badge(["NaN", "nan"]),
    sheet.inf[row] > 0 && badge(["inf", "bad"]),
  ];
  /** @type {Column<number>[]} */
  const columns = [
    ["", title, "name"],
    ["type", (row) => sheet.type[row], "index"],
    ["values", (row) => integer(sheet.count[row]), "number"],
    ["minimum", (row) => valueText(sheet.min[row]), "number"],
    ["maximum", (row) => valueText(sheet.max[row]), "number"],
    ["mean", (row) => valueText(sheet.mean[row]), "number"],
    ["rms", (row) => valueText(sheet.rms[row]), "number"],
    ["zero", (row) => integer(sheet.zeros[row]), "number"],
    ["NaN", (row) => integer(sheet.nan[row]), "number"],
    ["infinite", (row) => integer(sheet.inf[row]), "number"],
  ];
  const distance = sheet.distance[rows[0]];
  const isUnsure = rows.some((row) => /[?~]/.test(sheet.type[row]));
  return h(
    "section.card.values",
    h("h2", "What it wrote"),
    table(rows, columns),
    distance !== null && h("p", `The largest relative distance from B's results is ${figure(distance, 2)}.`),
    isUnsure && note("A ? marks a type that is a guess, and a ~ a buffer whose end is an estimate."),
  );
}
