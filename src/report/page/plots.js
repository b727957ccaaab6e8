// The histogram, and the plot of a figure over launches.

function histogram(sides) {
  const shown = sides.filter((side) => side.histogram.length);
  if (shown.length === 0) return note("No finite values.");
  const [low, high] = [Math.min(...shown.map((side) => side.span[0])), Math.max(...shown.map((side) => side.span[1]))];
  const most = Math.max(...shown.flatMap((side) => side.histogram));
  const label = `Histogram from ${figure(low)} to ${figure(high)}; the fullest bin holds ${most}`;
  return surface("canvas.histogram", { "aria-label": label }, (context, width, height) => {
    const floor = height - 18,
      x = (value) => ((value / 2 - low / 2) / (high / 2 - low / 2)) * width;
    for (const side of shown) {
      const [left, right] = high > low ? side.span.map(x) : [width * 0.45, width * 0.55];
      const bin = (right - left) / side.histogram.length;
      context.fillStyle = color(side === sides[0] ? "accent" : "other");
      context.globalAlpha = shown.length > 1 ? 0.6 : 1;
      side.histogram.forEach((count, at) => {
        const tall = count && Math.max(2, (count / most) * (floor - 2));
        context.fillRect(Math.min(left + at * bin, width - 1), floor - tall, Math.max(1, bin - 1), tall);
      });
    }
    context.globalAlpha = 1;
    context.fillStyle = color("muted");
    context.fillText(figure(low, 4), 0, height - 7);
    context.textAlign = "right";
    context.fillText(figure(high, 4), width, height - 7);
  });
}

/**
 * A point has a `launch`, a `text`, and may have `low`, `middle` and `high` values and an `alarm`, which names a colour.
 * An alarm with an `amount` is a bar of that height. With `log` the values are powers of ten,
 * and -Infinity, which stands for 0, lies on a line of its own.
 * `pick(point)` follows a click or Enter.
 */
function plot(label, points, { current, log, pick, tickText = (value) => figure(value, 4) }) {
  const most = points.reduce((most, point) => Math.max(most, point.amount ?? 0), 0),
    tallest = most ? 44 : 6;
  const [left, top, bottom] = [62, tallest + 12, 20];
  let cursor = Math.max(0, points.indexOf(current)),
    [low, high] = [Infinity, -Infinity];
  for (const point of points.filter((point) => Number.isFinite(point.middle))) {
    [low, high] = [Math.min(low, point.low ?? point.middle), Math.max(high, point.high ?? point.middle)];
  }
  if (log && low <= high) [low, high] = [Math.floor(low), Math.floor(high) + 1];
  const hasZeros = points.some((point) => point.middle === -Infinity),
    aboveZeros = hasZeros ? 18 : 0;
  const step = () => (canvas.clientWidth - left) / points.length,
    x = (at) => left + (at + 0.5) * step();
  const readout = h("p.readout", { "aria-live": "polite" }, points[cursor].text);

  function draw(context, width, height) {
    const share = (value) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
    const y = (value) =>
      height - bottom - (value === -Infinity ? 0 : aboveZeros + share(value) * (height - top - bottom - aboveZeros));
    context.textAlign = "right";
    const marks = low <= high ? ticks(low, high, 5).filter((tick) => !log || Number.isInteger(tick)) : [];
    for (const tick of hasZeros ? [-Infinity, ...marks] : marks) {
      context.fillStyle = color("line");
      context.fillRect(left, Math.round(y(tick)), width, 1);
      context.fillStyle = color("muted");
      context.fillText(tickText(log ? 10 ** tick : tick), left - 6, y(tick));
    }
    context.fillStyle = color("muted");
    if (most) context.fillText(figure(most, 3), left - 6, 8);
    if (most) context.fillText("not finite", left - 6, 24);
    context.fillText(points.at(-1).place ?? `launch ${points.at(-1).launch}`, width, height - 7);
    context.textAlign = "left";
    context.fillText(points[0].place ?? `launch ${points[0].launch}`, left, height - 7);
    context.fillRect(x(cursor) - 0.5, top - 6, 1, height - top - bottom + 6);

    const [line, band, pitch] = [new Path2D(), new Path2D(), step()];
    const [alarms, wide] = [{ nan: color("nan"), bad: color("bad") }, clamp(pitch * 0.8, 1.5, 24)];
    // The points that share a pixel are drawn as one.
    for (let at = 0, count = Math.ceil(1 / pitch), isJoined = false; at < points.length; at += count) {
      const [group, centre] = [points.slice(at, at + count), left + (at + count / 2) * pitch];
      const [alarm, known] = [group.find((it) => it.alarm)?.alarm, group.filter((it) => it.middle != null)];
      const extreme = (pickOne, field) => y(pickOne(...known.map((point) => point[field] ?? point.middle)));
      if (alarm) {
        context.fillStyle = alarms[alarm];
        const tall = most ? Math.max(2, (Math.max(...group.map((it) => it.amount)) / most) * tallest) : tallest;
        context.fillRect(centre - wide / 2, 2 + tallest - tall, wide, tall);
      }
      if (known.length) {
        const [first, second] = [extreme(Math.min, "middle"), extreme(Math.max, "middle")];
        if (!isJoined) line.moveTo(centre - 2, first);
        line.lineTo(centre, first);
        line.lineTo(centre, second);
        if (pitch > 8) {
          line.roundRect(centre - 1, first - 1, 2, 2, 1);
          line.moveTo(centre, first);
        }
        band.rect(
          centre - wide / 2,
          extreme(Math.max, "high"),
          wide,
          extreme(Math.min, "low") - extreme(Math.max, "high"),
        );
      }
      isJoined = known.length > 0;
    }
    context.lineJoin = "round";
    context.fillStyle = context.strokeStyle = color("accent");
    context.lineWidth = 2;
    context.stroke(line);
    context.globalAlpha = 0.25;
    context.fill(band);
  }

  function move(to) {
    cursor = clamp(to, 0, points.length - 1);
    fill(readout, points[cursor].text);
    canvas.redraw();
  }

  const follow = (event) => move(Math.floor((event.offsetX - left) / step()));
  const onclick = (event) => (follow(event), pick(points[cursor]));
  const canvas = surface("canvas.plot", { "aria-label": label, tabindex: 0, onpointermove: follow, onclick }, draw);
  canvas.style.height = `${144 + tallest}px`;
  onKeys(canvas, {
    ArrowLeft: () => move(cursor - 1),
    ArrowRight: () => move(cursor + 1),
    Home: () => move(0),
    End: () => move(Infinity),
    Enter: () => pick(points[cursor]),
  });
  return [canvas, readout];
}
