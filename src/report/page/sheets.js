// Reads the sheets that `src/report/sheets.rs` packs. Each covers some launches of one process.

/**
 * @template Content
 * @typedef {{ process: number, first: number, last: number, load(): Promise<Content> }} Sheet
 */

/**
 * @template Columns, Content
 * @param {"launches" | "figures"} name
 * @param {(launches: number[], columns: Columns) => Content} read It gets the launch of each row.
 * @returns {Sheet<Content>[]}
 */
export function sheetsOf(name, read) {
  /** @param {number} number */
  async function load(number) {
    /** @type {[number[], Columns]} */
    const [launches, columns] = await unpackJson(`${name}${number}`);
    for (let at = 1; at < launches.length; at++) launches[at] += launches[at - 1];
    return read(launches, columns);
  }
  return summary[name].map((range, number) => ({ ...range, load: once(() => load(number)) }));
}

/**
 * The contents of the sheets that may have a launch.
 * @template Content
 * @param {Sheet<Content>[]} sheets
 * @param {number} process
 * @param {number} launch
 */
export function loadAround(sheets, process, launch) {
  const covering = sheets.filter((it) => it.process === process && it.first <= launch && launch <= it.last);
  return Promise.all(covering.map((sheet) => sheet.load()));
}
