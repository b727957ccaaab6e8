// Threads and queues over time, and the table of where the time went.

const TRACK_HEIGHT = 26,
  AXIS_HEIGHT = 26,
  MOST_TRACKS = 200;
/** Drawn as a tick, over everything else, so that none is lost among its neighbours. */
const PINNED = [KIND.error, KIND.unfinished, KIND.mark];

/**
 * Each track has its `rows` by start, and the rows that are `pinned`. For each row it has the latest end so far as
 * `reach`, and how long it has been `busy` by then.
 */
function tracksOf(events) {
  if (events.tracks) return events.tracks;
  const byName = new Map(),
    byText = [];
  for (let row = 0; row < events.count; row++) {
    if (events.kind[row] === KIND.launch && events.twin[row] >= 0) continue;
    if (events.kind[row] === KIND.wait) continue;
    const text = events.track[row],
      name = events.texts[text];
    if (!byText[text] && !byName.has(name))
      byName.set(name, { name, process: events.process[row], rows: [], pinned: [] });
    const track = (byText[text] ??= byName.get(name));
    track.rows.push(row);
    if (PINNED.includes(events.kind[row])) track.pinned.push(row);
  }
  const tracks = [...byName.values()];
  for (const track of tracks) {
    track.rows.sort((a, b) => events.start[a] - events.start[b]);
    track.reach = new Float64Array(track.rows.length);
    track.rows.forEach(
      (row, at) => (track.reach[at] = Math.max(track.reach[at - 1] ?? 0, events.start[row] + events.duration[row])),
    );
    track.busy = new Float64Array(track.rows.length);
    track.rows.forEach((row, at) => {
      const begin = Math.max(events.start[row], track.reach[at - 1] ?? 0);
      track.busy[at] = (track.busy[at - 1] ?? 0) + track.reach[at] - begin;
    });
    track.isQueue = [KIND.launch, KIND.kernel, KIND.copy].includes(events.kind[track.rows[0]]);
  }
  events.tracks = tracks;
  return tracks.sort(
    (a, b) => a.process - b.process || a.isQueue - b.isQueue || a.name.localeCompare(b.name, "en", { numeric: true }),
  );
}

/** The first position in a rising array that holds more than `value`. */
function firstAbove(array, value) {
  let [low, high] = [0, array.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (array[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

const briefly = (name) => name.replace(/^process \d+ \((rank \d+)\)/, "$1").replace(/^process /, "");

function busyUntil(events, { rows, reach, busy }, time) {
  const at = firstAbove(reach, time);
  const begun = at < rows.length ? time - Math.max(events.start[rows[at]], reach[at - 1] ?? 0) : 0;
  return (busy[at - 1] ?? 0) + Math.max(begun, 0);
}

function timeline(events, tracks, state) {
  const earliest = Math.min(...tracks.map((track) => events.start[track.rows[0]]));
  const latest = Math.max(earliest + 100, ...tracks.map((track) => track.reach.at(-1)));
  const nameWidth = clamp(Math.max(...tracks.map((track) => track.name.length)) * 6.5 + 16, 80, 280);
  const readout = h("p.readout", { "aria-live": "polite" });
  let from,
    span,
    left = nameWidth,
    width = 1,
    cursor = null;
  const x = (time) => left + ((time - from) / span) * width,
    timeAt = (at) => from + ((at - left) / width) * span;
  const endOf = (row) => (events.kind[row] === KIND.unfinished ? latest : events.start[row] + events.duration[row]);
  const rowAt = ({ track, at }) => tracks[track].rows[at];
  const middleOf = (track) => AXIS_HEIGHT + (track + 0.5) * TRACK_HEIGHT;
  const links = linksOf(events, KIND.wait, tracks, summary.races);

  function box(row, track) {
    const start = Math.max(x(events.start[row]), left - 2),
      end = Math.min(x(endOf(row)), left + width + 2);
    return [start, middleOf(track) - 10, end < left - 2 ? 0 : Math.max(end - start - 0.5, 1), 20];
  }

  function drawTrack(context, { rows, reach, pinned }, track, colors) {
    function drawRow(row, least) {
      const [start, top, length, tall] = box(row, track);
      context.fillStyle = colors[events.kind[row]];
      context.fillRect(start, top, length && Math.max(length, least), tall);
      if (length < 40) return;
      context.fillStyle = colors.text;
      context.fillText(events.text("name", row).slice(0, Math.floor((length - 8) / 6.5)), start + 5, top + tall / 2);
    }
    // Where short rows crowd, a pixel is as tall as its share of busy time.
    function drawCrowd(at) {
      const [row, pixel] = [rows[at], span / width];
      const gap = Math.min(events.start[row] - (reach[at - 1] ?? -Infinity), (events.start[rows[at + 1]] ?? Infinity) - reach[at]);
      if (events.duration[row] >= pixel || gap > 3 * pixel || events.kind[row] === KIND.launch) return false;
      const column = Math.max(Math.floor(x(events.start[row])), left);
      const [before, after] = [column, column + 1].map((edge) => busyUntil(events, tracks[track], timeAt(edge)));
      const tall = clamp(Math.round((20 * (after - before)) / pixel), 2, 20);
      context.fillStyle = colors[events.kind[row]];
      context.fillRect(column, middleOf(track) + 10 - tall, 1, tall);
      return true;
    }
    // At most one row a pixel is drawn, however many there are.
    for (let at = firstAbove(reach, from - 1); at < rows.length && events.start[rows[at]] <= from + span;) {
      if (!drawCrowd(at)) drawRow(rows[at], 1);
      at = Math.max(at + 1, firstAbove(reach, timeAt(Math.floor(x(events.start[rows[at]])) + 1)));
    }
    pinned.forEach((row) => drawRow(row, 3));
  }

  function drawCursor(context) {
    const row = rowAt(cursor);
    context.strokeStyle = color("text");
    context.lineWidth = 1.5;
    context.strokeRect(...box(row, cursor.track));
    if (!events.launch[row]) return;
    const call = callOf(events, events.kind[row] === KIND.launch ? row : events.twin[row]);
    const thread = tracks.findIndex((track) => track.name === events.text("track", call));
    if (thread < 0) return;
    context.beginPath();
    context.moveTo(x(events.start[call]), middleOf(thread));
    context.lineTo(x(events.start[row]), middleOf(cursor.track));
    context.stroke();
  }

  function draw(context, right, bottom) {
    left = Math.round(Math.min(nameWidth, right * 0.35));
    width = right - left - 4;
    const colors = Object.assign(
      KINDS.map((kind) => color(`span-${kind}`)),
      { text: color("span-text") },
    );
    context.fillStyle = color("muted");
    tracks.forEach((track, at) => context.fillText(left < nameWidth ? briefly(track.name) : track.name, 4, middleOf(at), left - 12));
    context.rect(left, 0, right, bottom);
    context.clip();
    const digits = clamp(Math.ceil(Math.log10((from + span) / span)) + 2, 3, 15);
    for (const tick of ticks(from, from + span, Math.max(3, Math.ceil(width / 130)))) {
      context.fillStyle = color("line");
      context.fillRect(Math.round(x(tick)), 4, 1, bottom);
      context.fillStyle = color("muted");
      context.fillText(duration(tick, digits), x(tick) + 5, 11);
    }
    tracks.forEach((track, at) => drawTrack(context, track, at, colors));
    drawLinks(context, links, { from, to: from + span, x, y: middleOf });
    if (cursor) drawCursor(context);
  }

  function keep() {
    state.set({ time: [from, span].map(Math.round), bar: cursor && rowAt(cursor) });
  }

  function update() {
    span = clamp(span, 100, latest - earliest);
    from = clamp(from, earliest, latest - span);
    canvas.redraw();
    if (!cursor)
      return fill(readout, h("span.note", "Scroll to zoom, drag to move, click to open a call or a launch."));
    const row = rowAt(cursor),
      launch = events.launch[row] > 0 && `launch ${events.launch[row]}`;
    const parts = [
      launch,
      `at ${duration(events.start[row], 9)}`,
      eventDuration(events, row),
      events.text("result", row),
    ];
    fill(
      readout,
      h("b", events.text("name", row)),
      "  ",
      [...parts, events.text("detail", row)].filter(Boolean).join(" · "),
      raceLines(links, cursor.track, events.start[row], events.launch[row]),
    );
  }

  function fit() {
    [from, span] = [earliest, latest - earliest];
    update();
  }

  function zoom(by, at) {
    const fixed = at != null ? timeAt(at) : cursor ? events.start[rowAt(cursor)] : from + span / 2;
    const next = clamp(span / by, 100, latest - earliest);
    [from, span] = [fixed - ((fixed - from) * next) / span, next];
    update();
  }

  function pan(by) {
    from = clamp(from - (by / width) * span, earliest, latest - span);
  }

  function nearest(track, time) {
    const { rows, reach } = tracks[track],
      at = Math.min(firstAbove(reach, time), rows.length - 1);
    return { track, at: at > 0 && time - reach[at - 1] < events.start[rows[at]] - time ? at - 1 : at };
  }

  function point(pointerX, y) {
    const track = Math.floor((y - AXIS_HEIGHT) / TRACK_HEIGHT);
    const gap = (row) => Math.max(x(events.start[row]) - pointerX, pointerX - x(endOf(row)));
    const pin = tracks[track]?.pinned.find((row) => gap(row) < 4);
    cursor =
      pin != null ? { track, at: tracks[track].rows.indexOf(pin) } : tracks[track] && nearest(track, timeAt(pointerX));
    if (cursor && gap(rowAt(cursor)) > 6) cursor = null;
    update();
  }

  function move(tracksDown, rowsOn) {
    if (!cursor) cursor = nearest(0, from);
    else if (tracksDown)
      cursor = nearest(clamp(cursor.track + tracksDown, 0, tracks.length - 1), events.start[rowAt(cursor)]);
    else cursor.at = clamp(cursor.at + rowsOn, 0, tracks[cursor.track].rows.length - 1);
    const start = events.start[rowAt(cursor)];
    if (start < from || start > from + span) from = start - span / 2;
    update();
  }

  function open() {
    const address = cursor && rowAddress(events, rowAt(cursor));
    keep();
    if (address) go(address);
    else if (cursor) readout.append(" · its call is not in this page");
  }

  const kept = (action) => (...args) => (action(...args), keep());
  const label = "Timeline: arrow keys move, plus and minus zoom, Enter opens";
  const canvas = surface("canvas.timeline", { "aria-label": label, role: "application", tabindex: 0 }, draw);
  canvas.style.height = `${AXIS_HEIGHT + tracks.length * TRACK_HEIGHT + 4}px`;
  onGestures(canvas, { zoom: kept(zoom), pan: kept(pan), point, click: open });
  const keys = {
    ArrowLeft: () => move(0, -1),
    ArrowRight: () => move(0, 1),
    ArrowUp: () => move(-1, 0),
    ArrowDown: () => move(1, 0),
    Home: () => move(0, -Infinity),
    End: () => move(0, Infinity),
    "+": () => zoom(2),
    "=": () => zoom(2),
    "-": () => zoom(0.5),
    0: fit,
  };
  onKeys(canvas, { ...Object.fromEntries(Object.entries(keys).map(([key, it]) => [key, kept(it)])), Enter: open });
  fit();
  /** Shows what the address holds, or else the surroundings of this row, or else all. */
  function show(listedRow) {
    const isTimed = events.kind[listedRow] === KIND.launch && events.twin[listedRow] >= 0;
    const time = state.numbers("time"),
      row = time.length === 2 ? state.numbers("bar")[0] : isTimed ? events.twin[listedRow] : listedRow;
    const track = tracks.findIndex((it) => it.rows.includes(row));
    cursor = track < 0 ? null : { track, at: tracks[track].rows.indexOf(row) };
    span = cursor ? Math.max(events.duration[row] * 12, 100_000) : Infinity;
    from = cursor ? events.start[row] + (events.duration[row] - span) / 2 : earliest;
    if (time.length === 2) [from, span] = time;
    update();
  }
  return { content: [canvas, readout], show };
}

function timeTable(events, kind, title) {
  const rows = summary.stats.filter((row) => row.kind === kind);
  function cell(name, row) {
    const ns = row[`${name}_ns`];
    const found = ns != null && (name === "min" || name === "max") ? rowThatTook(events, kind, row.name, ns) : -1;
    const address = found >= 0 && rowAddress(events, found);
    return address ? link(address, duration(ns)) : duration(ns);
  }
  const times = ["total", "mean", "median", "min", "max"].map((name) => [name, (row) => cell(name, row), "number"]);
  return (
    rows.length > 0 &&
    card(
      title,
      table(rows, [
        ["name", (row) => row.name, "name"],
        ["count", (row) => (kind === "memory" ? null : integer(row.count)), "number"],
        ...times,
        ["bytes", (row) => size(row.bytes), "number"],
        ["GB/s", (row) => figure(row.gb_per_s, 3), "number"],
        ["first error", (row) => row.first_error, "error name"],
      ]),
    )
  );
}

async function timelineView() {
  const events = await loadEvents(),
    tracks = tracksOf(events);
  if (tracks.length === 0) return card("Timeline", note("The run has no calls."));
  const { content, show } = timeline(events, tracks.slice(0, MOST_TRACKS), viewState("timeline"));
  const key = h(
    "div.tools",
    h(
      "span.key",
      ["call", "kernel", "copy", "error", "mark", "wait", "race"].map((kind) => [h(`i.${kind}`), kind]),
    ),
  );
  const remarks = [
    !summary.timed && "Launches are ticks: the run has no device times. gputap run --time records them.",
    tracks.length > MOST_TRACKS && `Only the first ${MOST_TRACKS} of ${integer(tracks.length)} tracks are drawn.`,
    summary.left_out.calls,
  ];
  const titles = {
    kernel: "Kernels (device time)",
    copy: "Copies (device time)",
    loop: "Loops",
    memory: "Peak device memory",
    call: "Functions (host time)",
  };
  const tables = Object.entries(titles).map(([kind, title]) => timeTable(events, kind, title));
  const view = h("div.page.wide", card(null, key, content, remarks.filter(Boolean).map(note)), tables);
  view.open = (row) => show(row ? Number(row) : -1);
  return view;
}
