// The searchable list of calls and launches.

const CALL_FILTERS = {
  all: ["Everything", ["call", "error", "unfinished", "launch", "mark"]],
  calls: ["Calls", ["call", "error", "unfinished"]],
  launches: ["Launches", ["launch"]],
  failed: ["Failed or unfinished", ["error", "unfinished"]],
};

/** The rows of the wanted kinds in which each word stands in some column. Each distinct text is searched once. */
function findEvents(events, kinds, { words, launch }) {
  const wanted = KINDS.map((kind) => kinds.includes(kind)),
    holds = new Uint32Array(events.texts.length);
  words.slice(0, 30).forEach((word, bit) => {
    const pattern = new RegExp(word.replace(/[^\w\u0080-\uffff]/g, "\\$&"), "i");
    for (let at = 0; at < holds.length; at++) if (pattern.test(events.texts[at])) holds[at] |= 1 << bit;
  });
  const all = 2 ** Math.min(words.length, 30) - 1,
    found = new Uint32Array(events.count);
  const { kind, track, name, result, detail } = events;
  let count = 0;
  for (let row = 0; row < events.count; row++) {
    if (!wanted[kind[row]] || (launch && events.launch[row] !== launch)) continue;
    if ((holds[track[row]] | holds[name[row]] | holds[result[row]] | holds[detail[row]]) === all) found[count++] = row;
  }
  return found.subarray(0, count);
}

/** The row of the call that made a launch. */
function callOf(events, row) {
  while (row > 0 && events.kind[row] === KIND.launch) row--;
  return row;
}

function eventDuration(events, row) {
  if (events.kind[row] === KIND.launch)
    return events.twin[row] < 0 ? null : duration(events.duration[events.twin[row]]);
  return events.kind[row] === KIND.mark || events.kind[row] === KIND.unfinished ? null : duration(events.duration[row]);
}

async function eventDetails(events, row) {
  const [launch, process] = [events.launch[row], events.process[row]];
  const dumps = launch
    ? (await loadDumps()).filter((entry) => entry.launch === launch && entry.process === process)
    : [];
  const call = callOf(events, row);
  return [
    h("h2.title", launch ? `launch ${launch} (${events.text("name", row)})` : events.text("name", row)),
    facts([
      ["Result", events.text("result", row)],
      [
        launch ? events.text("name", call) : "Arguments",
        events.text("detail", call) && h("code", events.text("detail", call)),
      ],
      [
        "When",
        [
          `at ${duration(events.start[row], 9)} on ${events.text("track", row)} `,
          link(`timeline/${row}`, "in the timeline"),
        ],
      ],
      [launch ? "Device time" : "Duration", eventDuration(events, row)],
      [
        "Dumps",
        dumps.length ? dumps.map((it) => link(`dumps/${it.number}`, `${argumentTitle(it)}, ${it.when}`)) : null,
      ],
    ]),
  ];
}

async function callsView() {
  const events = await loadEvents(),
    count = h("span.note", { role: "status" });
  const details = h("section.card.chosen", note("Choose a row to see all of it."));
  function cells(row) {
    const kind = KINDS[events.kind[row]];
    return [
      h("span.dim.number", (events.start[row] / 1e9).toFixed(6)),
      h("span.dim.number", eventDuration(events, row)),
      h("span.dim", events.text("track", row)),
      h(`span.${kind}`, events.launch[row] ? `#${events.launch[row]} ` : "", events.text("name", row)),
      h(kind === "call" ? "span.dim" : `span.${kind}`, events.text("result", row) || kind),
      h("span.dim", events.text("detail", row)),
    ];
  }
  let chosen;
  async function choose(row) {
    const made = await eventDetails(events, (chosen = row));
    if (chosen !== row) return;
    fill(details, made);
    viewState("calls").setTarget(row);
  }
  const list = longList("calls", { label: "Calls and launches", cells, choose });
  function filter() {
    const found = findEvents(events, CALL_FILTERS[kinds.value][1], parseQuery(search.value));
    list.show(found);
    fill(count, counted(found.length, "row"));
  }
  const search = searchField("Function, kernel, argument, result, #launch", list, filter);
  const kinds = select(
    "Show",
    Object.fromEntries(Object.entries(CALL_FILTERS).map(([key, [text]]) => [key, text])),
    filter,
  );
  filter();
  const headings = ["seconds", "duration", "where", "function or kernel", "result", "arguments"];
  const head = h(
    "div.calls",
    h(
      "div.row.head",
      headings.map((text, at) => h(at < 2 ? "span.number" : "span", text)),
    ),
  );
  const gap = summary.left_out.calls && note(summary.left_out.calls);
  const view = h("div.column", h("div.tools", search, kinds, count), gap, head, list.element, details);
  /** The target is a row, or `PROCESS@TIME` for what happened at that time, or `PROCESS#LAUNCH`. */
  view.open = (target) => {
    const [, first, sign, second] = /^(\d+)([@#])?(\d+)?$/.exec(target) ?? [];
    if (!first) return;
    const isAtTime = (row) =>
      events.kind[row] <= KIND.unfinished &&
      events.start[row] <= second &&
      events.start[row] + events.duration[row] >= second;
    const isLaunch = (row) => events.kind[row] === KIND.launch && events.launch[row] === Number(second);
    const [wanted, owner] = [sign === "@" ? isAtTime : isLaunch, Number(first)];
    const row = sign ? events.process.findIndex((process, at) => process === owner && wanted(at)) : Number(first);
    if (list.select(row)) return;
    [search.value, kinds.value] = ["", "all"];
    filter();
    if (!list.select(row)) fill(details, note("That call is not in this page."));
  };
  return view;
}
