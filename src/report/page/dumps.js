// The dumps: a list, and for each its picture, statistics, histogram and history.

const processTitle = (process, rank = run.ranks[process]) => `process ${process}${rank == null ? "" : ` (rank ${rank})`}`;
const inProcess = (process, rank) => (run.process_count > 1 && process ? `${processTitle(process, rank)}, ` : "");
const argumentTitle = (entry) => `argument ${entry.arg}${entry.name ? ` "${entry.name}"` : ""}`;
const dumpTitle = (entry) =>
  `${inProcess(entry.process)}launch ${entry.launch} (${entry.kernel}), ${argumentTitle(entry)}`;
const shapeText = ({ type, width, height, layout }) =>
  `${type}[${layout?.shape.join(", ") ?? `${width}${height > 1 ? `×${height}` : ""}`}]`;

/** The words that sum a dump up, each with its class. */
function flags({ content, skipped, against }) {
  const { nan, inf } = content?.sides[0].statistics ?? {};
  const all = [
    [nan, "NaN", "nan"],
    [inf, "inf", "bad"],
    [against?.differs, "differs", "other"],
    [skipped, "skipped", "plain"],
  ];
  return all.filter(([holds]) => holds).map(([, ...flag]) => flag);
}

const badge = ([text, style]) => [" ", h(`span.badge.${style}`, text), " "];

function statisticsTable(sides) {
  const names = { min: "minimum", max: "maximum", mean: "mean", deviation: "deviation" };
  const counts = { finite: "finite", nan: "NaN", inf: "infinite", zero: "zero", subnormal: "subnormal" };
  const value = (side, key) => (key in counts ? integer : figure)(side.statistics[key]) ?? "none";
  const heading = (at) => sides.length > 1 && h(at ? "span.other" : "span.accent", summary.runs[at].name);
  const columns = sides.map((side, at) => [heading(at), ([key]) => value(side, key), "number"]);
  return table(Object.entries({ ...names, ...counts }), [["", ([, name]) => name], ...columns]);
}

function historyCard(entry, entries) {
  const same = entries.filter((it) => it.memory === entry.memory && it.process === entry.process && it.content);
  same.sort((a, b) => a.launch - b.launch || (a.when !== "before") - (b.when !== "before"));
  const points = same.map((it) => {
    const { min, max, mean, nan, inf } = it.content.sides[0].statistics;
    const range = mean == null ? "no finite values" : `${figure(min)} to ${figure(max)}, mean ${figure(mean)}`;
    const text = `${it.when} launch ${it.launch} (${it.kernel}): ${range}, ${integer(nan)} NaN, ${integer(inf)} infinite`;
    const [alarm, amount] = [nan ? "nan" : inf && "bad", nan + inf];
    return { launch: it.launch, low: min, middle: mean, high: max, alarm, amount, text, entry: it };
  });
  const pick = (point) => viewState("dumps").goTo(point.entry.number, "first");
  const choices = { current: points[same.indexOf(entry)], pick };
  return card(
    `History of ${entry.memory}: range and mean in ${counted(same.length, "dump")}`,
    plot("The buffer's range over launches: arrow keys move, Enter opens", points, choices),
  );
}

async function dumpDetails(entry, entries) {
  const { content, against } = entry;
  const about = facts([
    ["Launched", entry.terms],
    ["Tensor", entry.tensor],
    ["Taken", [`${entry.when} `, link(launchAddress(entry.process, entry.launch), "the launch")]],
    ["Memory", entry.label ? `${entry.memory} "${entry.label}"` : entry.memory],
    [
      "Elements",
      content && `${shapeText(content)}, ${size(content.bytes)}${content.guess ? "; the type is a guess" : ""}`,
    ],
    ["Extent", entry.inexact ? "an estimate, inside a pool" : null],
    ["File", entry.path && h("code", { title: entry.path }, entry.path.split("/").at(-1))],
    ["Skipped", entry.skipped],
    [`Against ${otherRun?.name}`, against?.text],
  ]);
  const head = [h("h2.title", dumpTitle(entry), flags(entry).map(badge)), about];
  if (!content) return card(null, head);
  const figures = [card("Statistics", statisticsTable(content.sides)), card("Histogram", histogram(content.sides))];
  const shown = card(null, head, content.bytes > 0 && (await picture(content)));
  return [
    h("div.beside", { "data-sides": content.sides.length }, shown, h("div.figures", figures)),
    historyCard(entry, entries),
  ];
}

async function dumpsView() {
  const entries = await loadDumps(),
    details = h("div.details"),
    count = h("span.note", { role: "status" });
  if (entries.length === 0)
    return card("No dumps", note("gputap run --dump '*' -- PROGRAM dumps every kernel's buffers."));
  const state = viewState("dumps");
  let chosen, shown;
  const restoreScroll = keepScroll(details, state, "down", () => details.isConnected);
  function choose(entry) {
    state.setTarget(entry.number);
    if (chosen !== entry) shown = showDetails((chosen = entry));
  }
  async function showDetails(entry) {
    const made = await dumpDetails(entry, entries),
      wasInPlot = document.activeElement.matches(".plot");
    if (chosen !== entry) return;
    fill(details, made);
    if (wasInPlot) details.querySelector(".plot")?.focus();
  }
  const cells = (entry) => [
    h("span.dim.number", `${run.process_count > 1 ? `${entry.process}:` : ""}${entry.launch}`),
    h("span", { title: entry.kernel }, entry.kernel),
    h("span.dim", entry.name ?? `arg ${entry.arg}`, entry.when === "before" && " before"),
    h("span", flags(entry).slice(0, 2).map(badge)),
  ];
  const list = longList("dumps", { label: "Dumps", cells, choose, state });
  const words = (it) => [
    it.kernel,
    it.name,
    `argument ${it.arg}`,
    it.memory,
    it.label,
    it.terms,
    it.tensor,
    it.when,
    it.content?.type,
    flags(it).map(([text]) => text),
  ];
  function filter() {
    const query = parseQuery(search.value);
    state.set({ q: search.value });
    const holds = (entry, word) =>
      word === String(entry.launch) || (entry.words ??= words(entry).join(" ").toLowerCase()).includes(word);
    const found = entries.filter(
      (entry) =>
        (query.launch ?? entry.launch) === entry.launch &&
        (query.step == null || `${entry.terms},`.startsWith(`step ${query.step},`)) &&
        query.words.every((word) => holds(entry, word)),
    );
    list.show(found);
    fill(count, integer(found.length));
  }
  const search = searchField("Kernel, memory, nan, #launch", list, filter);
  const view = h("div.split", h("div.column", h("div.tools", search, count), list.element), details);
  view.open = async (number) => {
    const entry = entries[number] ?? chosen ?? entries[summary.nan?.dump ?? summary.against?.dump ?? 0];
    const [first] = state.numbers("first");
    search.value = state.get("q") ?? "";
    list.forget();
    filter();
    if (!list.select(entry)) choose(entry);
    if (first != null) list.returnTo(first);
    await shown;
    restoreScroll();
  };
  return view;
}
