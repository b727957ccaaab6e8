// Reads the launches' labels and arguments, which `src/report/launches.rs` packs.

import { loadAround, sheetsOf } from "./sheets.js";

/**
 * @typedef {{ arg: string, name: string | null, type: string | null, value: string, role: string | null }} Argument
 * @typedef {object} Form What the launches of a loop have in common.
 * @property {string} kernel
 * @property {string} queue
 * @property {[string, string][]} sizes
 * @property {Argument[]} args
 * @property {string | null} phase
 * @property {string | null} module
 * @property {string | null} operator
 * @property {string | null} source
 * @property {string[]} inner
 * @typedef {{ step: number | null, form: Form }} Described
 */

/**
 * @param {number[]} launches
 * @param {[(number | null)[], number[], Form[]]} columns
 * @returns {Map<number, Described>}
 */
const byLaunch = (launches, [steps, positions, forms]) =>
  new Map(launches.map((launch, at) => [launch, { step: steps[at], form: forms[positions[at]] }]));

const sheets = sheetsOf("launches", byLaunch);

/**
 * @param {number} process
 * @param {number} launch
 */
export async function describeLaunch(process, launch) {
  return (await loadAround(sheets, process, launch)).find((sheet) => sheet.has(launch))?.get(launch);
}

/** @param {Form} form */
const argumentsText = (form) => form.args.map((it) => `${it.name ?? it.arg}=${it.value}`).join("; ");

/** The rows of `loadEvents`, where a launch's detail has its labels and arguments, and `step` its step or -1. */
export const loadDescribedEvents = once(async () => {
  const [events, ...loaded] = await Promise.all([loadEvents(), ...sheets.map((sheet) => sheet.load())]);
  const step = new Float64Array(events.count).fill(-1);
  /** @type {Map<Form, number>} */
  const texts = new Map();
  for (let row = 0, at = -1; row < events.count; row++) {
    if (events.kind[row] !== KIND.launch) continue;
    const [process, launch] = [events.process[row], events.launch[row]];
    const holds = (/** @type {number} */ at) => sheets[at]?.process === process && loaded[at].has(launch);
    if (!holds(at)) at = sheets.findIndex((_, at) => holds(at));
    const described = loaded[at]?.get(launch);
    if (!described) continue;
    const { form } = described;
    if (!texts.has(form)) {
      const parts = [form.phase, form.module, form.operator, argumentsText(form)];
      texts.set(form, events.texts.push(parts.filter(Boolean).join(", ")) - 1);
    }
    events.detail[row] = texts.get(form) ?? 0;
    step[row] = described.step ?? -1;
  }
  return Object.assign(events, { step });
});
