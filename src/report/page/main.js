// The tabs, the address and the keys that work everywhere. A view is built when it is first opened.

const VIEWS = [
  ["verdict", "Verdict", verdictView],
  ["devices", "Devices", devicesView],
  ["timeline", "Timeline", timelineView],
  ["calls", "Calls", callsView],
  ["dumps", "Dumps", dumpsView],
  ...(summary.against ? [["difference", "Difference", differenceView]] : []),
  ...(summary.has_model ? [["model", "Model", modelView]] : []),
].map(([name, title, make]) => ({ name, make: once(async () => make()), tab: link(name, title) }));
const LAUNCH_VIEW = { name: "launch", make: once(launchView) };
// A tab leads back to where the user left its view.
for (const { name, tab } of VIEWS) tab.onclick = () => void (tab.hash = lastAddress(name));

const KEYS = [
  [`1 to ${VIEWS.length}`, "Choose a view"],
  ["/", "Search"],
  ["Tab", "Go to the next list, picture or plot"],
  ["Arrows, Home, End", "Move in a list, picture, plot or the timeline"],
  ["+ - 0", "Zoom in, zoom out, show all"],
  ["n", "In a picture, go to the next NaN, infinity or difference"],
  ["Enter", "Open what a plot or the timeline points at"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

const main = h("main"),
  root = document.documentElement;
const help = h("dialog", { "aria-label": "Keys", onclick: () => help.close() }, h("h2", "Keys"), facts(KEYS));
const pageState = viewState();
const restoreScroll = keepScroll(main, pageState, "top", () => "view" in main.dataset);
let latestRoute,
  chosenTheme = /[?&]theme=(light|dark)/.exec(location.hash)?.[1];

async function route() {
  const { name, target } = readAddress();
  const view = [...VIEWS, LAUNCH_VIEW].find((it) => it.name === name) ?? VIEWS[0],
    mine = (latestRoute = Symbol());
  pageState.set({ theme: chosenTheme });
  VIEWS.forEach((it) => (it.tab.ariaCurrent = it === view ? "page" : null));
  if (main.dataset.view !== view.name) fill(main, h("div.page", note("Unpacking…")));
  delete main.dataset.view;
  const failure = (error) => h("div.page", card(null, cannotShow(error)));
  const element = await view.make().catch(failure);
  if (mine !== latestRoute) return;
  if (!element.isConnected) {
    fill(main, element);
    (element.querySelector(".list, .timeline, .tree") ?? main).focus({ preventScroll: true });
  }
  try {
    await element.open?.(target);
  } catch (error) {
    if (mine === latestRoute) fill(main, failure(error));
  }
  if (mine !== latestRoute) return;
  main.querySelectorAll(".picture").forEach((picture) => picture.restore());
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  restoreScroll();
  main.dataset.view = view.name;
}

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  document.querySelectorAll("canvas").forEach((canvas) => canvas.redraw());
}

async function search() {
  if (!main.querySelector("[type=search]")) {
    history.pushState(null, "", `#${lastAddress("calls")}`);
    await route();
  }
  main.querySelector("[type=search]").select();
}

function toggleTheme() {
  setTheme(root.dataset.theme !== "dark");
  pageState.set({ theme: (chosenTheme = root.dataset.theme) });
}

const showHelp = () => help.showModal();
const shortcuts = { "/": search, t: toggleTheme, "?": showHelp };
VIEWS.forEach((view, at) => (shortcuts[at + 1] = () => go(lastAddress(view.name))));
// These reach the picture or the timeline from anywhere: the one under the pointer, or else the first.
for (const key of "n+=-0") {
  const find = () => main.querySelector(".panes:hover, .timeline:hover") ?? main.querySelector(".panes, .timeline");
  shortcuts[key] = () => find()?.dispatchEvent(new KeyboardEvent("keydown", { key }));
}
// What is typed into a field is no shortcut.
main.addEventListener("keydown", (event) => event.target.matches("input, select") && event.stopPropagation());
onKeys(document, shortcuts);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(chosenTheme ? chosenTheme === "dark" : prefersDark.matches);
prefersDark.onchange();
main.tabIndex = -1;
document.title = `${run.name}: ${headline().text} · gputap`;
document.body.prepend(
  h(
    "header",
    h("span.logo", "gputap"),
    h("span.run", summary.runs.map((it) => it.name).join(" against ")),
    h(
      "nav",
      VIEWS.map((view) => view.tab),
    ),
    h("button", { onclick: showHelp }, "Keys"),
    h("button", { onclick: toggleTheme }, "Theme"),
  ),
  main,
  help,
);
addEventListener("hashchange", route);
route();
