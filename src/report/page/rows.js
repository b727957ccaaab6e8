// How the rows of `loadEvents` relate to each other, and where each one leads.

import { launchAddress } from "./address.js";

/**
 * @param {Events} events
 * @param {number} row
 */
const isCall = (events, row) => events.kind[row] <= KIND.unfinished;

/**
 * The row of the call that made a launch.
 * @param {Events} events
 * @param {number} row
 */
export function callOf(events, row) {
  let call = row;
  while (call > 0 && events.kind[call] === KIND.launch) call--;
  return call;
}

/**
 * A launch's row, or -1.
 * @param {Events} events
 * @param {number} process
 * @param {number} launch
 */
export function launchRow(events, process, launch) {
  const { kind } = events;
  return events.launch.findIndex(
    (it, row) => it === launch && kind[row] === KIND.launch && events.process[row] === process,
  );
}

/**
 * The call that was under way at a time, or -1. Another thread may have been waiting then, so the latest counts.
 * @param {Events} events
 * @param {number} process
 * @param {number} time
 * @param {(row: number) => boolean} isWanted
 */
export function callAt(events, process, time, isWanted = () => true) {
  const { start, duration } = events;
  let found = -1;
  for (let row = 0; row < events.count; row++) {
    if (start[row] > time || start[row] + duration[row] < time || events.process[row] !== process) continue;
    if (isCall(events, row) && (found < 0 || start[row] >= start[found]) && isWanted(row)) found = row;
  }
  return found;
}

/**
 * The address of a row's launch or call. None for a copy whose call is not in the page.
 * @param {Events} events
 * @param {number} row
 */
export function rowAddress(events, row) {
  if (events.launch[row]) return launchAddress(events.process[row], events.launch[row]);
  if (events.kind[row] !== KIND.copy) return `calls/${row}`;
  const isOnThread = (/** @type {number} */ call) =>
    events.text("track", call).endsWith(`thread ${events.thread[row]}`);
  const call = callAt(events, events.process[row], events.enqueued[row], isOnThread);
  return call < 0 ? null : `calls/${call}`;
}

/**
 * The first row of a kind in the table of times that has this name and took this long, or -1.
 * @param {Events} events
 * @param {string} kind
 * @param {string} name It may be cut short.
 * @param {number} ns
 */
export function rowThatTook(events, kind, name, ns) {
  const isOfKind = (/** @type {number} */ row) =>
    kind === "call" ? isCall(events, row) : events.kind[row] === KIND[kind];
  const isNamed = (/** @type {string} */ text) =>
    name.endsWith("…") ? text.startsWith(name.slice(0, -1)) : text === name;
  for (let row = events.duration.indexOf(ns); row >= 0; row = events.duration.indexOf(ns, row + 1)) {
    if (isOfKind(row) && isNamed(events.text("name", row))) return row;
  }
  return -1;
}

/**
 * @param {Events} events
 * @param {number} row
 */
export function eventDuration(events, row) {
  const kind = events.kind[row];
  if (kind === KIND.launch) return events.twin[row] < 0 ? null : duration(events.duration[events.twin[row]]);
  return kind === KIND.mark || kind === KIND.unfinished ? null : duration(events.duration[row]);
}
