// Two runs side by side: where they part, and how the difference grows.

/** `points` has one for each launch that both runs have buffers of. */
function growthCards(points) {
  if (points.length === 0) return null;
  function describe({ process, launch, kernel, differing, buffers, count, elements, max_abs, not_finite, distance }) {
    const amount = count ? `, ${integer(count)} of ${counted(elements, "element")}` : "";
    const largest = max_abs ? `, by up to ${figure(max_abs)}` : "";
    const invalid = not_finite ? `; ${integer(not_finite)} not finite on one side` : "";
    const relative = distance ? `; the relative distance is ${figure(distance, 2)}` : "";
    const state = differing
      ? `${differing} of ${counted(buffers, "buffer")} differ${amount}${largest}${invalid}${relative}`
      : "the same";
    return `${inProcess(process)}launch ${launch} (${kernel}): ${state}`;
  }
  function curve(title, log, value) {
    const alarm = (point) => (point.not_finite ? "nan" : point.differing > 0 && "bad");
    const shown = points.map((point) => ({
      ...point,
      middle: value(point),
      alarm: alarm(point),
      text: describe(point),
    }));
    const pick = (point) => go(point.dump == null ? launchAddress(point.process, point.launch) : `dumps/${point.dump}`);
    return card(
      title,
      plot(`${title}: arrow keys move, Enter opens`, shown, { current: shown.find(alarm), log, pick }),
    );
  }
  const has = (figure) => points.some((point) => point[figure] > 0);
  const [hasErrors, hasValues] = [has("max_abs"), has("count")];
  // Under --values there are no elements to count.
  if (!hasValues && has("distance"))
    return curve("Relative distance", true, (point) => (point.distance == null ? null : Math.log10(point.distance)));
  return [
    hasErrors &&
      curve("Largest absolute difference", true, (point) => (point.max_abs > 0 || !point.differing ? Math.log10(point.max_abs) : null)),
    hasValues
      ? curve("Elements that differ, in percent", false, (point) =>
          point.elements ? (100 * point.count) / point.elements : null,
        )
      : curve("Buffers that differ, in percent", false, (point) => (100 * point.differing) / point.buffers),
  ];
}

async function differenceView() {
  const { dump, setups } = summary.against;
  const columns = [
    ["", (row) => row.what],
    [run.name, (row) => row.a ?? "unset"],
    [otherRun.name, (row) => row.b ?? "unset"],
  ];
  const overview = ({ command, ending, totals, findings }) => [
    card(
      null,
      facts([
        ["Command", h("code", command)],
        ["End", ending],
        ["Calls", integer(totals.calls)],
        ["Errors", integer(totals.errors)],
        ["Launches", integer(totals.launches)],
      ]),
    ),
    findings.map((finding) => findingCard(finding, findings === run.findings)),
  ];
  return h(
    "div.page",
    differenceCard(evidence(dump)),
    growthCards(await unpackJson("growth")),
    card("In words", words(summary.against.words.blocks)),
    setups.length > 0 && card("Devices and settings that differ", table(setups, columns)),
    sideBySide(overview),
  );
}
