// All that is known of one launch.

import { launchAddress, viewState } from "./address.js";
import { chainCard } from "./causes.js";
import { figuresCard } from "./figures.js";
import { describeLaunch } from "./launches.js";
import { callOf, eventDuration, launchRow } from "./rows.js";
import { linked, namesLaunch } from "./words.js";

/** @import { Argument, Described } from "./launches.js" */

/**
 * @param {number} process
 * @param {number} launch
 * @param {string} kernel
 */
export const launchTitle = (process, launch, kernel) => `${inProcess(process)}launch ${launch} (${kernel})`;

/**
 * @param {number} process
 * @param {number} launch
 */
export async function dumpsOfLaunch(process, launch) {
  return (await loadDumps()).filter((entry) => entry.launch === launch && entry.process === process);
}

/** @param {Described} described */
function labelFacts({ step, form }) {
  return [
    ["Step", step?.toString()],
    ["Phase", form.phase],
    ["Module", form.module],
    ["Operator", form.operator],
    ["Line", form.source && h("code", form.source)],
    ["Inside", form.inner.length ? h("code.lines", form.inner.join("\n")) : null],
    ...form.sizes,
  ];
}

/**
 * @param {Events} events
 * @param {number} row
 */
function timeFacts(events, row) {
  const call = callOf(events, row);
  const when = ` at ${duration(events.start[call], 9)} on ${events.text("track", call)}`;
  return [
    ["Call", [link(`calls/${call}`, events.text("name", call)), when]],
    ["Device time", eventDuration(events, row)],
  ];
}

/** @param {Described | undefined} described */
function argumentsCard(described) {
  const args = described?.form.args ?? [];
  const why = described
    ? "None were recorded. gputap run --values or --dump records them."
    : "There was no room for them in this page.";
  /** @type {Column<Argument>[]} */
  const columns = [
    ["", (it) => it.arg, "index"],
    ["name", (it) => it.name, "short"],
    ["type", (it) => it.type && h("code", it.type), "short"],
    ["value", (it) => h("code", it.value), "short"],
    ["use", (it) => it.role, "index"],
  ];
  return h("section.card.arguments", h("h2", "Arguments"), args.length ? table(args, columns) : note(why));
}

/** @param {DumpEntry[]} dumps */
function dumpsCard(dumps) {
  const figures = (/** @type {DumpEntry} */ it) => it.content?.sides[0].statistics;
  /** @type {Column<DumpEntry>[]} */
  const columns = [
    ["", (it) => [link(`dumps/${it.number}`, argumentTitle(it)), flags(it).map(badge)], "name"],
    ["taken", (it) => it.when, "index"],
    ["minimum", (it) => figure(figures(it)?.min), "number"],
    ["maximum", (it) => figure(figures(it)?.max), "number"],
    ["NaN", (it) => figure(figures(it)?.nan), "number"],
    ["infinite", (it) => figure(figures(it)?.inf), "number"],
    ["skipped", (it) => it.skipped, "name"],
  ];
  return dumps.length > 0 && h("section.card.dumped", h("h2", "Dumps"), table(dumps, columns));
}

/**
 * @param {number} process
 * @param {number} launch
 * @param {DumpEntry[]} dumps
 */
function findingCards(process, launch, dumps) {
  // A fault's reasons list the launches that may have caused it.
  const suspects = (/** @type {Finding} */ it) => (it.kind === "fault" && it.reasons) || [];
  const isParty = (/** @type {Finding} */ it) =>
    it.launch === launch ||
    it.other_launch === launch ||
    suspects(it).some((text) => namesLaunch({ text, process }, process, launch));
  const own = run.findings.filter((it) => it.process === process && isParty(it));
  /** @type {(answer: Answer | null, style: string, tag: string) => HTMLElement[]} */
  const told = (answer, style, tag) => {
    if (!answer) return [];
    const { headline, blocks } = answer.words;
    const heads = [headline, ...blocks.flatMap((block) => block.section?.head ?? [])];
    const naming = heads.filter((head) => namesLaunch(head, process, launch));
    if (naming.length === 0 && dumps.some((entry) => entry.number === answer.dump)) naming.push(headline);
    return naming.map((head) => verdictCard(style, tag, linked(withoutColon(head))));
  };
  return [
    own.map((it) => findingCard(it, true, "launch")),
    !own.some((it) => it.kind === "nan") && told(summary.nan, "nan", "NaN"),
    told(summary.against, "other", "differs"),
  ];
}

/** @param {Line} line */
const withoutColon = ({ text, process, tail }) =>
  tail ? { text, process, tail: tail.replace(/:$/, "") } : { text: text.replace(/:$/, ""), process };

/**
 * The launch on its queue, below the thread that made it.
 * @param {Events} events
 * @param {number} row
 */
function barCard(events, row) {
  const rows = [callOf(events, row), events.twin[row] < 0 ? row : events.twin[row]];
  const names = rows.map((row) => events.text("track", row));
  const tracks = tracksOf(events).filter((track) => names.includes(track.name));
  const { content, show } = timeline(events, tracks, viewState("launch"));
  show(row);
  return card("On its queue", content, h("p", link(`timeline/${row}`, "The whole timeline")));
}

/**
 * @param {number} process
 * @param {number} launch
 */
function neighbours(process, launch) {
  const exists = (/** @type {number} */ number) =>
    summary.launches.some((it) => it.process === process && it.first <= number && number <= it.last);
  const step = (/** @type {number} */ number, /** @type {string} */ text) =>
    exists(number) && link(launchAddress(process, number), text);
  return h("div.neighbours", step(launch - 1, "Previous"), step(launch + 1, "Next"));
}

/**
 * @param {number} process
 * @param {number} launch
 */
async function launchCards(process, launch) {
  const loading = /** @type {const} */ ([
    loadEvents(),
    describeLaunch(process, launch),
    dumpsOfLaunch(process, launch),
    figuresCard(process, launch),
  ]);
  const [events, described, dumps, figures] = await Promise.all(loading);
  const row = launchRow(events, process, launch);
  const findings = findingCards(process, launch, dumps);
  const kernel = described?.form.kernel ?? (row < 0 ? dumps[0]?.kernel : events.text("name", row));
  if (kernel === undefined) return [card(null, note("That launch is not in this page.")), findings, figures];
  const about = facts([
    ...(described ? labelFacts(described) : []),
    ["Queue", row < 0 ? described?.form.queue : events.text("track", row)],
    ...(row < 0 ? [["Call", "There was no room for it in this page."]] : timeFacts(events, row)),
  ]);
  const title = h("div.heading", h("h1", launchTitle(process, launch, kernel)), neighbours(process, launch));
  const { chain } = summary.causes;
  const isInChain = chain.links.some((it) => it.process === process && it.launch === launch);
  return [
    card(null, title, about),
    findings,
    argumentsCard(described),
    figures,
    dumpsCard(dumps),
    isInChain && chainCard(chain, launch),
    row >= 0 && barCard(events, row),
  ];
}

export async function launchView() {
  const view = h("div.page.launch-view");
  let latest = "";
  /** @param {string} target `PROCESS/NUMBER` */
  async function open(target) {
    latest = target;
    const [process, launch] = target.split("/").map(Number);
    const cards = await launchCards(process, launch);
    if (latest === target) fill(view, cards);
  }
  return Object.assign(view, { open });
}
