// Draws the timeline's waits and races. `src/timing/links.rs` finds them.

/**
 * @typedef {{ count: number, kind: Float64Array, start: Float64Array, duration: Float64Array,
 *   text(column: string, row: number): string }} Rows
 * @typedef {{ launch: number | null, track: string, start: number, end: number }} Party
 * @typedef {{ name: string, message: string, parties: Party[] }} Race
 * @typedef {{ fromTrack: number, start: number, toTrack: number, end: number }} Wait
 * @typedef {{ waits: Wait[], races: Race[], numbers: Map<string, number> }} Links
 * @typedef {{ from: number, to: number, x(time: number): number, y(track: number): number }} TimeView
 * @typedef {[number, number]} Point
 */

/** More arrows than this would hide the bars, so they wait for a closer look. */
const MOST_WAITS = 300;

/**
 * @param {Rows} events
 * @param {number} waitKind
 * @param {{ name: string }[]} tracks
 * @param {Race[]} races
 * @returns {Links}
 */
// biome-ignore lint/correctness/noUnusedVariables: the timeline calls it.
function linksOf(events, waitKind, tracks, races) {
  const numbers = new Map(tracks.map((track, number) => [track.name, number]));
  const waits = [];
  for (let row = 0; row < events.count; row++) {
    if (events.kind[row] !== waitKind) continue;
    const [fromTrack, toTrack] = ["track", "name"].map((column) => numbers.get(events.text(column, row)));
    if (fromTrack === undefined || toTrack === undefined) continue;
    waits.push({ fromTrack, toTrack, start: events.start[row], end: events.start[row] + events.duration[row] });
  }
  return { waits, races, numbers };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Links} links
 * @param {TimeView} view
 */
// biome-ignore lint/correctness/noUnusedVariables: the timeline calls it.
function drawLinks(context, { waits, races, numbers }, { from, to, x, y }) {
  context.save();
  context.strokeStyle = context.fillStyle = color("span-wait");
  const shown = waits.filter((wait) => wait.end >= from && wait.start <= to);
  for (const wait of shown.length <= MOST_WAITS ? shown : []) {
    drawArrow(context, [x(wait.start), y(wait.fromTrack)], [x(wait.end), y(wait.toTrack)]);
  }
  context.strokeStyle = context.fillStyle = color("bad");
  context.lineWidth = 2;
  for (const race of races) {
    context.setLineDash(race.name === "race" ? [] : [4, 3]);
    /** @type {Point[]} */
    const middles = [];
    for (const party of race.parties) {
      const track = numbers.get(party.track);
      if (track === undefined) continue;
      // Dashes are slow on a frame that reaches far beyond the canvas.
      const [left, right] = [Math.max(x(party.start), x(from) - 9), Math.min(x(party.end), x(to) + 9)];
      if (left <= right) context.strokeRect(left - 2, y(track) - 11, right - left + 4, 22);
      middles.push([x((party.start + party.end) / 2), y(track)]);
    }
    context.setLineDash([]);
    if (middles.length === 2) drawArrow(context, middles[0], middles[1]);
  }
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Point} from
 * @param {Point} to
 */
function drawArrow(context, [fromX, fromY], [toX, toY]) {
  const angle = Math.atan2(toY - fromY, toX - fromX);
  context.beginPath();
  context.moveTo(fromX, fromY);
  context.lineTo(toX, toY);
  context.stroke();
  context.beginPath();
  context.moveTo(toX, toY);
  for (const side of [angle - 0.4, angle + 0.4]) context.lineTo(toX - 8 * Math.cos(side), toY - 8 * Math.sin(side));
  context.fill();
}

/**
 * The messages of the races that a bar, tick or call is a party to.
 * @param {Links} links
 * @param {number} track
 * @param {number} start
 * @param {number} launch 0 for what is no launch.
 */
// biome-ignore lint/correctness/noUnusedVariables: the timeline calls it.
function raceLines({ races, numbers }, track, start, launch) {
  const isIt = (/** @type {Party} */ party) =>
    numbers.get(party.track) === track && (launch > 0 ? party.launch === launch : party.start === start);
  const own = races.filter((race) => race.parties.some(isIt));
  return own.map((race) => h("span.race", `${race.name}: ${race.message}`));
}
