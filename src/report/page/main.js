// The tabs, the address and the keys that work everywhere. A view is built when it is first opened.

const VIEWS = [
  ["verdict", "Verdict", verdictView],
  ["devices", "Devices", devicesView],
  ["timeline", "Timeline", timelineView],
  ["calls", "Calls", callsView],
  ["dumps", "Dumps", dumpsView],
  ...(summary.against ? [["difference", "Difference", differenceView]] : []),
].map(([name, title, make]) => ({ name, make: once(async () => make()), tab: link(name, title) }));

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
let latestRoute;

function go(target) {
  location.hash = target;
}

/** Notes the selection in the address, so that Back returns to it. */
function remember(target) {
  if (main.dataset.view === target.split("/")[0]) history.replaceState(null, "", `#${target}`);
}

async function route() {
  const [name, target = ""] = location.hash.slice(1).split("/");
  const view = VIEWS.find((it) => it.name === name) ?? VIEWS[0],
    mine = (latestRoute = Symbol());
  VIEWS.forEach((it) => (it.tab.ariaCurrent = it === view ? "page" : null));
  if (main.dataset.view !== view.name) {
    delete main.dataset.view;
    fill(main, h("div.page", note("Unpacking…")));
  }
  const failure = (error) => h("div.page", card("This view cannot be shown", note(`Is the file whole? ${error}`)));
  const element = await view.make().catch(failure);
  if (mine !== latestRoute) return;
  if (!element.isConnected) {
    fill(main, element);
    (element.querySelector(".list, .timeline") ?? main).focus({ preventScroll: true });
  }
  main.dataset.view = view.name;
  element.open?.(target.replace("%23", "#"));
}

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  document.querySelectorAll("canvas").forEach((canvas) => canvas.redraw());
}

async function search() {
  if (!main.querySelector("[type=search]")) {
    history.pushState(null, "", "#calls");
    await route();
  }
  main.querySelector("[type=search]").select();
}

const toggleTheme = () => setTheme(root.dataset.theme !== "dark"),
  showHelp = () => help.showModal();
const shortcuts = { "/": search, t: toggleTheme, "?": showHelp };
VIEWS.forEach((view, at) => (shortcuts[at + 1] = () => go(view.name)));
// What is typed into a field is no shortcut.
main.addEventListener("keydown", (event) => event.target.matches("input, select") && event.stopPropagation());
onKeys(document, shortcuts);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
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
