// What the page opens on: all that went wrong, and what limits that verdict.

/** The buffer that a verdict is about. It arrives after the text, which must not wait for it. */
function evidence(dump) {
  if (dump == null) return null;
  const place = h("div.evidence");
  loadDumps().then(async (entries) => {
    const entry = entries[dump];
    fill(place, entry.content && (await picture(entry.content)), link(`dumps/${dump}`, "Its statistics and history"));
  }, (error) => fill(place, cannotShow(error)));
  return place;
}

const verdictCard = (style, tag, headline, ...content) =>
  h(`section.card.finding.${style}`, h("h2.title", badge([tag, style]), headline), content);

function findingCard(finding, hasLinks, shownIn) {
  const { kind, process, launch, count } = finding;
  const target = launch ? launchAddress(process, launch) : finding.function && `calls/${process}@${finding.at_ns}`;
  const links = [
    hasLinks && target && !target.startsWith(`${shownIn}/`) && link(target, launch ? "The launch" : "The call"),
    hasLinks && finding.dump != null && link(`dumps/${finding.dump}`, "The buffer"),
  ].filter(Boolean);
  const message = `${inProcess(process, finding.rank)}${finding.message}${count > 1 ? ` (${integer(count)} times)` : ""}`;
  // A hang's reasons name the launches of other ranks.
  const withLinks = (text) => linked({ text, process: hasLinks && kind !== "collective" ? process : null });
  const reasons = finding.reasons && h("pre", withLinks(finding.reasons.join("\n")));
  return verdictCard(
    finding.proven === false ? "other" : kind === "nan" ? "nan" : "bad",
    finding.proven === false ? `${kind} (likely)` : kind,
    withLinks(message),
    hasLinks && findingPicture(finding, summary.causes),
    reasons,
    facts([
      ["Call site", finding.site && h("code", finding.site)],
      ["Python", finding.python && h("code.lines", finding.python.join("\n"))],
      ["NVTX range", finding.nvtx?.join(" > ")],
      ["See", links.length ? links : null],
    ]),
  );
}

function headline() {
  const parts = [
    run.finding_count > 0 && counted(run.finding_count, "finding"),
    summary.nan?.found && !run.findings.some(({ kind }) => kind === "nan") && "a NaN in the dumps",
    summary.against?.same === false && `a difference from ${otherRun.name}`,
  ].filter(Boolean);
  const [style, otherwise] = {
    clean: ["good", "no findings"],
    incomplete: ["other", "incomplete: nothing was found, but not all was looked at"],
    found: ["bad", "a problem"],
  }[summary.verdict];
  // A pool can refuse memory by itself, and then no call has failed.
  if (summary.verdict === "clean" && summary.causes.shortages.length)
    return { style: "other", text: "No findings, but it ran out of memory" };
  const text = new Intl.ListFormat("en-GB").format(parts) || otherwise;
  return { style, text: text[0].toUpperCase() + text.slice(1) };
}

function differenceCard(...more) {
  const { same } = summary.against;
  const [style, tag] = same == null ? ["plain", "unknown"] : same ? ["good", "same"] : ["other", "differs"];
  return verdictCard(style, tag, linked(summary.against.words.headline), more);
}

function verdictView() {
  const { nan, against } = summary,
    { calls, errors, launches } = run.totals;
  const totals = [
    [calls, "call"],
    [errors, "error"],
    [launches, "launch"],
    [summary.dumps, "dump"],
    [run.process_count, "process"],
  ];
  const tile = ([count, noun]) => h("div", h("b", integer(count)), counted(count, noun).split(" ")[1]);
  const isLesser = (kind) => kind === "error" || kind === "leak";
  const cards = (wanted) => run.findings.filter(({ kind }) => wanted(kind)).map((it) => findingCard(it, true));
  const list = (title, lines) =>
    lines.length > 0 &&
    card(
      title,
      h(
        "ul",
        lines.map((line) => h("li", line)),
      ),
    );
  const onward = [link("difference", "Both runs side by side"), summary.has_model && link("model", "In the model")];
  const chain = nan?.found && chainCard(summary.causes.chain);
  const view = h(
    "div.page",
    h(
      "section.hero",
      h("div", h(`h1.${headline().style}`, headline().text), h("code", run.command), note(run.ending)),
      h("div.tiles", totals.map(tile)),
    ),
    chain,
    cards((kind) => !isLesser(kind)),
    summary.causes.shortages.map(shortageCard),
    nan?.found &&
      verdictCard("nan", "NaN", linked(nan.words.headline), h("div.explained", words(nan.words.blocks), evidence(nan.dump))),
    against && differenceCard(words(against.words.blocks), h("p.onward", onward)),
    cards(isLesser),
    list("What was missed", summary.missed),
    nan && !nan.found && card(linked(nan.words.headline), words(nan.words.blocks)),
    list("What was looked at", run.remarks),
    list("Left out of this page", Object.values(summary.left_out)),
  );
  view.open = chain?.open;
  return view;
}
