// The searchable list of calls and launches.

import { launchAddress, viewState } from "./address.js";
import { dumpsOfLaunch, launchTitle } from "./launch.js";
import { loadDescribedEvents } from "./launches.js";
import { callAt, callOf, eventDuration, launchRow } from "./rows.js";
import { findEvents, parseQuery } from "./search.js";

/** @type {Record<string, [string, string[]]>} */
const FILTERS = {
  all: ["Everything", ["call", "error", "unfinished", "launch", "mark"]],
  calls: ["Calls", ["call", "error", "unfinished"]],
  launches: ["Launches", ["launch"]],
  failed: ["Failed or unfinished", ["error", "unfinished"]],
};
const HEADINGS = ["seconds", "duration", "where", "function or kernel", "result", "arguments"];

/**
 * The findings about a call. Calls that fail alike share one finding, which has the time of the first.
 * @param {Events} events
 * @param {number} row
 */
function reasons(events, row) {
  const [start, end] = [events.start[row], events.start[row] + events.duration[row]];
  const isOfFunction = (/** @type {Finding} */ it) =>
    it.process === events.process[row] && it.function === events.text("name", row) && it.at_ns <= end;
  const earlier = [...run.findings, ...run.expected].filter(isOfFunction);
  const own = earlier.filter((it) => it.at_ns >= start);
  const alike = earlier.filter((it) => it.count > 1 && it.result === events.text("result", row));
  const isRepeat = own.length === 0 && alike.length > 0;
  const which = alike.length > 1 ? "one of these earlier failures" : "an earlier failure, whose reason and line follow";
  return [
    isRepeat && note(`It repeats ${which}.`),
    (isRepeat ? alike : own).map((it) => findingCard(it, true, "calls")),
  ];
}

/**
 * @param {Events} events
 * @param {number} row
 */
async function rowDetails(events, row) {
  const [process, launch, call] = [events.process[row], events.launch[row], callOf(events, row)];
  const dumps = launch ? await dumpsOfLaunch(process, launch) : [];
  const [name, detail] = [events.text("name", row), events.text("detail", row)];
  const when = `at ${duration(events.start[row], 9)} on ${events.text("track", row)} `;
  const made =
    events.launch[row + 1] > 0 && events.kind[row + 1] === KIND.launch && !launch ? events.launch[row + 1] : 0;
  return [
    h("h2.title", launch ? link(launchAddress(process, launch), launchTitle(process, launch, name)) : name),
    !launch && reasons(events, row),
    facts([
      ["Result", events.text("result", row)],
      ["Arguments", detail && h("code", detail)],
      ["Made", made ? link(launchAddress(process, made), `launch ${made}`) : null],
      ["Call", launch ? h("code", `${events.text("name", call)}(${events.text("detail", call)})`) : null],
      ["When", [when, link(`timeline/${row}`, "in the timeline")]],
      [launch ? "Device time" : "Duration", eventDuration(events, row)],
      [
        "Dumps",
        dumps.length ? dumps.map((it) => link(`dumps/${it.number}`, `${argumentTitle(it)}, ${it.when}`)) : null,
      ],
    ]),
  ];
}

/**
 * @param {Events & { step: Float64Array }} events
 * @param {number} row
 */
function rowCells(events, row) {
  const [kind, detail] = [KINDS[events.kind[row]], events.text("detail", row)];
  const step = events.step[row] >= 0 && `step ${events.step[row]}`;
  return [
    h("span.dim.number", (events.start[row] / 1e9).toFixed(6)),
    h("span.dim.number", eventDuration(events, row)),
    h("span.dim", events.text("track", row)),
    h(`span.${kind}`, events.launch[row] ? `#${events.launch[row]} ` : "", events.text("name", row)),
    h(kind === "call" ? "span.dim" : `span.${kind}`, events.text("result", row) || kind),
    h("span.dim", [step, detail].filter(Boolean).join(", ")),
  ];
}

/**
 * @param {Events} events
 * @param {string} target A row, `PROCESS@TIME` for what happened at that time, or `PROCESS#LAUNCH`.
 */
function targetRow(events, target) {
  const [first, second] = target.split(/[@#]/).map(Number);
  if (target.includes("@")) return callAt(events, first, second);
  return target.includes("#") ? launchRow(events, first, second) : first;
}

export async function callsView() {
  const [events, state] = [await loadDescribedEvents(), viewState("calls")];
  const [count, details] = [h("span.note", { role: "status" }), h("section.card.chosen")];
  let chosen = -1;

  /** @param {number} row */
  async function choose(row) {
    chosen = row;
    state.setTarget(row);
    const made = await rowDetails(events, row).catch(cannotShow);
    if (chosen === row) fill(details, made);
  }

  function chooseNone(text = "Choose a row to see all of it.") {
    chosen = -1;
    state.setTarget("");
    fill(details, note(text));
  }

  function filter() {
    state.set({ q: search.value, show: kinds.value === "all" ? null : kinds.value });
    const found = findEvents(events, FILTERS[kinds.value][1], parseQuery(search.value));
    fill(count, counted(found.length, "row"));
    if (!list.show(found)) chooseNone();
  }

  /** @param {string} target */
  function open(target) {
    const [show, first] = [state.get("show") ?? "", state.numbers("first")[0]];
    [search.value, kinds.value] = [state.get("q") ?? "", Object.hasOwn(FILTERS, show) ? show : "all"];
    list.forget();
    filter();
    if (target && !list.select(targetRow(events, target))) chooseNone("That call is not in this page.");
    if (first !== undefined) list.returnTo(first);
  }

  const cells = (/** @type {number} */ row) => rowCells(events, row);
  const list = longList("calls", { label: "Calls and launches", cells, choose, state });
  const search = searchField("Function, kernel, argument, result, #launch", list, filter);
  const kinds = select("Show", Object.fromEntries(Object.entries(FILTERS).map(([key, [text]]) => [key, text])), filter);
  const headings = HEADINGS.map((text, at) => h(at < 2 ? "span.number" : "span", text));
  const gap = summary.left_out.calls && note(summary.left_out.calls);
  const head = [h("div.tools", search, kinds, count), gap, h("div.calls", h("div.row.head", headings))];
  return Object.assign(h("div.column", head, list.element, details), { open });
}
