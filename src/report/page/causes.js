// The verdict's pictures: a chain, a race, a hang and a full device. `src/report/causes.rs` has their data.

import { launchAddress } from "./address.js";

/**
 * @typedef {{ process: number, launch: number, kind: string, step: number | null, count: number, elements: number,
 *   place: string, name: string, buffer: string | null }} ChainLink
 * @typedef {{ links: ChainLink[], has_cause: boolean, omitted: number, fate: string, read_back: string | null }} Chain
 * @typedef {{ kind: string, owner: string | null, source: string | null, bytes: number, pid?: number }} Holder
 * @typedef {{ process: number, device: number, holders: Holder[], rest: number }} Shortage
 * @typedef {{ chain: Chain, ranks: [rank: number, process: number, launch: number][], shortages: Shortage[] }} Causes
 * @typedef {{ kind: string, process: number, memory?: string, ranks?: number[], blamed_ranks?: number[], queue?: string,
 *   launch?: number, kernel?: string, function?: string, call_ns?: number, other_queue?: string, other_launch?: number,
 *   other_kernel?: string, other_function?: string, other_call_ns?: number }} DrawnFinding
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

/** @param {Chain} chain */
export function chainCard({ links, has_cause, omitted, fate, read_back }) {
  if (links.length === 0) return null;
  const roles = has_cause ? ["cause", "first NaN"] : ["first"];
  const boxes = links.map((it, at) => chainBox(it, roles[at]));
  const hidden = boxes.length > 2 * END_LINKS + 1 || omitted ? boxes.slice(END_LINKS, -END_LINKS) : [];
  const onclick = () => more.replaceWith(...hidden, ...(omitted ? [unlisted] : []));
  const unlisted = h("li", h("div.box.dim", `and ${counted(omitted, "launch")} that the run does not list`));
  const more = h("li", h("button.box", { onclick }, `${integer(hidden.length + omitted)} more`));
  if (hidden.length + omitted) boxes.splice(END_LINKS, hidden.length, more);
  const end = h("li", h("div.box.end", h("b", "then"), read_back ? `read back by ${read_back}` : FATES[fate]));
  return card("From the cause to the symptom", h("ol.chain", boxes, end));
}

/**
 * @param {ChainLink} link
 * @param {string | undefined} role
 */
function chainBox({ process, launch, kind, step, count, elements, place, name, buffer }, role) {
  const tone = kind === "nan" ? "nan" : "bad";
  const amount =
    kind === "nan" ? counted(count, "NaN") : `${integer(count)} ${kind === "inf" ? "infinite" : "too large"}`;
  const where = [`launch ${launch}`, step !== null && `step ${step}`, place].filter(Boolean).join(", ");
  return h(
    "li",
    h(
      `a.box.${tone}`,
      { href: `#${launchAddress(process, launch)}` },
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
    lane(it.other_queue, it.other_launch, it.other_kernel, it.other_function, it.other_call_ns),
    h("p.between", `both have ${it.memory ?? "the same memory"}`),
    lane(it.queue, it.launch, it.kernel, it.function, it.call_ns),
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
    const attributes = seat ? { href: `#${launchAddress(...seat)}`, title: `The last launch of rank ${rank}` } : {};
    return h(`${seat ? "a" : "span"}.rank.${blamed.has(rank) ? "bad" : "plain"}`, attributes, String(rank));
  };
  const all = [...new Set([...ranks, ...blamed])].sort((a, b) => a - b);
  return h("div", h("div.ranks", all.map(box)), blamed.size > 0 && note("The red ranks hold up the others."));
}

/** @param {Holder} holder */
function holderName({ kind, owner, source, pid }) {
  if (kind === "other_process") return `another process of the run (pid ${pid})`;
  if (kind === "unaccounted") return "other programs, and the driver itself";
  return `${owner}${kind === "cached" ? ", cached but free" : ""}${source ? ` at ${source}` : ""}`;
}

/** @param {Shortage} shortage */
export function shortageCard({ process, device, holders, rest }) {
  const parts = holders.map((holder) => ({ name: holderName(holder), bytes: holder.bytes }));
  if (rest) parts.push({ name: "all smaller holders", bytes: rest });
  const total = parts.reduce((sum, part) => sum + part.bytes, 0);
  const line = (/** @type {{ name: string, bytes: number }} */ { name, bytes }) => [
    h("span", name),
    h("span.meter", { style: `--share: ${(100 * bytes) / Math.max(1, total)}%` }),
    h("span.number", bytes ? size(bytes) : "0 B"),
  ];
  return card(`Who held device ${device} when process ${process} ran out of memory`, h("div.holders", parts.map(line)));
}
