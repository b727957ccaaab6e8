// The devices and processes of a run.

function deviceCard(device) {
  const yesNo = (yes) => (yes ? "yes" : "no"),
    { extensions } = device;
  return card(
    null,
    h("h2.title", badge([`${device.api} ${device.type}`, "plain"]), device.name),
    facts([
      ["Platform", device.platform],
      ["Version", device.version],
      ["Driver", device.driver_version],
      ["Compute units", device.compute_units],
      ["Largest work group", device.max_work_group_size],
      ["Local memory", size(device.local_memory_bytes)],
      ["Global memory", size(device.global_memory_bytes)],
      ["Largest allocation", size(device.max_allocation_bytes)],
      ["Double support", yesNo(device.double_support)],
      ["Unified memory", yesNo(device.unified_memory)],
      [
        "Extensions",
        extensions.length ? h("details", h("summary", extensions.length), h("code", extensions.join(" "))) : "none",
      ],
    ]),
  );
}

function processCard({ title, command, directory, settings, exited }) {
  const variables = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
  return card(
    null,
    h("h2.title", title),
    facts([
      ["Command", h("code", command)],
      ["Directory", h("code", directory)],
      ["Settings", variables.length ? h("code.lines", variables.join("\n")) : "none"],
      ["Exited in good order", exited ? "yes" : "no"],
    ]),
  );
}

/** One column for each run. */
const sideBySide = (content) =>
  h(
    "div.runs",
    summary.runs.map((it) => h("div", otherRun && h("h1", it.name), content(it))),
  );

function devicesView() {
  return h(
    "div.page",
    sideBySide(({ devices, processes }) => [
      devices.length ? devices.map(deviceCard) : card(null, note("No device was recorded.")),
      processes.map(processCard),
    ]),
  );
}
