// The verdict's pictures: a chain, a race, a hang and a full device. `src/report/causes.rs` has their data.

import { launchAddress, viewState } from "./address.js";

/**
 * @typedef {{ process: number, launch: number, kind: string, step: number | null, count: number, elements: number,
 *   place: string, name: string, buffer: string | null }} ChainLink
 * @typedef {{ links: ChainLink[], has_cause: boolean, omitted: number, fate: string, read_back: string | null }} Chain
 * @typedef {{ kind: string, owner: string | null, source: string | null, bytes: number, pid?: number }} Holder
 * @typedef {{ bytes: number, holders: Holder[] }} Owner
 * @typedef {{ process: number, device: number | null, request: string, function: string | null, result: string | null,
 *   after_launch: number, owners: Owner[] }} Shortage
 * @typedef {{ chain: Chain, ranks: [rank: number, process: number, launch: number][], shortages: Shortage[] }} Causes
 * @typedef {{ kind: string, process: number, memory?: string, ranks?: number[], blamed_ranks?: number[], queue?: string,
 *   launch?: number, kernel?: string, function?: string, at_ns?: number, other_queue?: string, other_launch?: number,
 *   other_kernel?: string, other_function?: string, other_at_ns?: number }} DrawnFinding
 */

/** A long chain shows this many links at its start, and as many at its end. */
const END_LINKS = 3;

/** @type {Record<string, string>} */
const FATES = {
  lasted: "still in memory at the end",
  absorbed: "died out",
  handled: "the loss scaler skipped that step",
  unknown: "not followed any further",
};

/**
 * Its `open` takes from the address whether the middle of a long chain is unfolded.
 * @param {Chain} chain
 * @param {number} [current] A launch to mark, which is never folded away.
 */
export function chainCard({ links, has_cause, omitted, fate, read_back }, current) {
  if (links.length === 0) return null;
  const [state, list] = [viewState(), h("ol.chain")];
  const roles = has_cause ? ["cause", "first NaN"] : ["first"];
  const middle = links.length > 2 * END_LINKS + 1 || omitted ? links.slice(END_LINKS, -END_LINKS) : [];
  const end = h("li", h("div.box.end", h("b", "then"), read_back ? `read back by ${read_back}` : FATES[fate]));
  const unlisted = h("li", h("div.box.dim", `and ${counted(omitted, "launch")} on the way that the run does not list`));
  const more = h("li", h("button.box", { onclick: unfold }, `${integer(middle.length + omitted)} more`));

  function unfold() {
    state.set({ chain: "all" });
    open();
    list.children[END_LINKS]?.querySelector("a")?.focus();
  }

  function open() {
    const boxes = links.map((it, at) => chainBox(it, roles[at], it.launch === current));
    const isUnfolded = state.get("chain") === "all" || middle.some((it) => it.launch === current);
    if (isUnfolded && omitted) boxes.splice(END_LINKS + middle.length, 0, unlisted);
    if (!isUnfolded && middle.length + omitted) boxes.splice(END_LINKS, middle.length, more);
    fill(list, boxes, end);
  }

  open();
  return Object.assign(card("From the cause to the symptom", list), { open });
}

/**
 * @param {ChainLink} link
 * @param {string | undefined} role
 * @param {boolean} isCurrent
 */
function chainBox({ process, launch, kind, step, count, elements, place, name, buffer }, role, isCurrent) {
  const tone = kind === "nan" ? "nan" : "bad";
  const amount =
    kind === "nan" ? counted(count, "NaN") : `${integer(count)} ${kind === "inf" ? "infinite" : "too large"}`;
  const where = [`launch ${launch}`, step !== null && `step ${step}`, place].filter(Boolean).join(", ");
  return h(
    "li",
    h(
      `a.box.${tone}`,
      { href: `#${launchAddress(process, launch)}`, "aria-current": isCurrent ? "page" : null },
      h("b", role && h(`span.badge.${tone}`, role), name),
      h("span.dim", where),
      h("span", `${amount} of ${integer(elements)}${buffer ? ` in ${buffer}` : ""}`),
      h("span.meter", { style: `--share: ${(100 * count) / Math.max(1, elements)}%` }),
    ),
  );
}

/**
 * @param {DrawnFinding} finding
 * @param {Causes} causes
 */
export function findingPicture(finding, causes) {
  if (finding.kind === "collective") return hangPicture(finding, causes.ranks);
  return finding.queue && finding.other_queue ? racePicture(finding) : null;
}

/** @param {DrawnFinding} it */
function racePicture(it) {
  /** @type {(queue?: string, launch?: number, kernel?: string, call?: string, at?: number) => HTMLElement} */
  const lane = (queue, launch, kernel, call, at) => {
    const href = `#${launch ? launchAddress(it.process, launch) : `calls/${it.process}@${at}`}`;
    const name = [h("b", (launch && kernel) || call), launch ? h("span.dim", `launch ${launch}`) : null];
    return h("div.lane", h("span", queue), h("a.box.bad", { href }, name));
  };
  return h(
    "div.lanes",
    lane(it.other_queue, it.other_launch, it.other_kernel, it.other_function, it.other_at_ns),
    h("p.between", `both have ${it.memory ?? "the same memory"}`),
    lane(it.queue, it.launch, it.kernel, it.function, it.at_ns),
  );
}

/**
 * @param {DrawnFinding} finding
 * @param {Causes["ranks"]} seats
 */
function hangPicture({ ranks = [], blamed_ranks = [] }, seats) {
  const [blamed, seatOf] = [new Set(blamed_ranks), new Map(seats.map(([rank, ...seat]) => [rank, seat]))];
  const box = (/** @type {number} */ rank) => {
    const seat = seatOf.get(rank);
    const attributes = seat ? { href: `#${launchAddress(...seat)}`, title: `Where rank ${rank} stands` } : {};
    return h(`${seat ? "a" : "span"}.rank.${blamed.has(rank) ? "bad" : "plain"}`, attributes, String(rank));
  };
  const all = [...new Set([...ranks, ...blamed])].sort((a, b) => a - b);
  return h("div", h("div.ranks", all.map(box)), blamed.size > 0 && note("The red ranks hold up the others."));
}

/** @param {Holder} holder */
function ownerName({ kind, owner, pid }) {
  if (kind === "other_process") return `another process of the run (pid ${pid})`;
  return kind === "unaccounted" ? "other programs, and the driver itself" : owner;
}

/** @param {Shortage} shortage */
export function shortageCard(shortage) {
  const { process, device, owners } = shortage;
  const total = owners.reduce((sum, owner) => sum + owner.bytes, 0);
  /** @type {(name: HTMLElement, bytes: number) => HTMLElement[]} */
  const line = (name, bytes) => [
    name,
    h("span.meter", { style: `--share: ${(100 * bytes) / Math.max(1, total)}%` }),
    h("span.number", bytes ? size(bytes) : "0 B"),
  ];
  const holderLine = (/** @type {Holder} */ { kind, source, bytes }) =>
    line(h("span.part", kind === "cached" ? "cached but free" : source ? `at ${source}` : "at no known line"), bytes);
  const ownerLines = (/** @type {Owner} */ { bytes, holders }) => {
    const rest = holders.reduce((left, holder) => left - holder.bytes, bytes);
    return [
      line(h("b", ownerName(holders[0])), bytes),
      holders[0].owner !== null && holders.map(holderLine),
      rest > 0 && line(h("span.part", "at other lines"), rest),
    ];
  };
  const where = device === null ? "the devices" : `device ${device}`;
  const title = `Who held ${where} when ${processTitle(process)} ran out of memory`;
  return card(title, requestLine(shortage), h("div.holders", owners.map(ownerLines)));
}

/** @param {Shortage} shortage */
function requestLine({ process, request, function: name, result, after_launch }) {
  const isIt = (/** @type {Finding} */ it) => it.process === process && it.function === name && it.result === result;
  const failed = [...run.expected, ...run.findings].findLast(isIt);
  const call = name && (failed ? link(`calls/${process}@${failed.at_ns}`, name) : name);
  const launch = after_launch > 0 && link(launchAddress(process, after_launch), `launch ${after_launch}`);
  return h("p.request", request, call && [", in ", call], launch && [", after ", launch], ".");
}
