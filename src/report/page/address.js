// The address, `#VIEW/TARGET?KEY=VALUE&…`. It holds all of a view, so that reload, Back and a sent link keep it.

/**
 * @typedef {object} ViewState
 * @property {(key: string) => string | null} get
 * @property {(key: string) => number[]} numbers Of `1,2.5`. None if the key is absent or holds anything else.
 * @property {(changes: Record<string, string | number | number[] | null>) => void} set Null or "" removes a key.
 * @property {(target: string | number) => void} setTarget
 * @property {(target: string | number, without: string) => void} goTo Makes a step for Back, and drops one key.
 */

/** Browsers refuse a page that rewrites its address too often, so a burst of changes is spaced out. */
const BURST = 40;
const BURST_MS = 10_000;
const SPACING_MS = 250;

let current = parse();
let timer = 0;
/** @type {number[]} */
let writes = [];
/** @type {Map<string, string>} */
const lastAddresses = new Map();

function parse() {
  const [, view = "", target = "", query] = /^#([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view: view || "verdict", target: target.replace("%23", "#"), state: new URLSearchParams(query) };
}

function currentText({ view, target, state } = current) {
  const query = String(state).replaceAll("%2C", ",");
  return `${view}${target && `/${target}`}${query && `?${query}`}`;
}

function write() {
  clearTimeout(timer);
  timer = 0;
  writes.push(performance.now());
  history.replaceState(null, "", `#${currentText()}`);
}

function changed() {
  lastAddresses.set(current.view, currentText());
  writes = writes.filter((time) => time > performance.now() - BURST_MS);
  if (timer || location.hash === `#${currentText()}`) return;
  if (writes.length < BURST) write();
  else timer = setTimeout(writeUnlessLeft, SPACING_MS, location.hash);
}

/** @param {string} hash */
function writeUnlessLeft(hash) {
  if (location.hash === hash) write();
}

/** The entry that Back returns to must be up to date before a link is followed. */
const flush = () => timer && write();
addEventListener("click", (event) => event.target instanceof Element && event.target.closest("a") && flush(), true);

/** Takes in the address that the browser has gone to. */
export function readAddress() {
  clearTimeout(timer);
  timer = 0;
  current = parse();
  lastAddresses.set(current.view, currentText());
  return { name: current.view, target: current.target };
}

/** @param {string} address What follows the `#`. */
export function go(address) {
  flush();
  location.hash = address;
}

/**
 * Where the user was when they last left a view.
 * @param {string} view
 */
export const lastAddress = (view) => lastAddresses.get(view) ?? view;

/**
 * The address of a launch's view, for `link` and `go`.
 * @param {number} process
 * @param {number} launch
 */
export const launchAddress = (process, launch) => `launch/${process}/${launch}`;

/**
 * A view's part of the address. The view reads it in `open(target)`, which is called at each arrival, and sets it as
 * the user acts. Setting makes no step for Back, and does nothing once another view is shown.
 * @param {string} [view] Without one, it belongs to whichever view is shown.
 * @returns {ViewState}
 */
export function viewState(view) {
  const isShown = () => !view || current.view === view;
  const get = (/** @type {string} */ key) => (isShown() ? current.state.get(key) : null);
  return {
    get,
    numbers(key) {
      const numbers = get(key)?.split(",").map(Number) ?? [];
      return numbers.every(Number.isFinite) ? numbers : [];
    },
    set(changes) {
      if (!isShown()) return;
      for (const [key, value] of Object.entries(changes)) {
        if (String(value ?? "")) current.state.set(key, String(value));
        else current.state.delete(key);
      }
      changed();
    },
    goTo(target, without) {
      const state = new URLSearchParams(current.state);
      state.delete(without);
      go(currentText({ view: current.view, target: String(target), state }));
    },
    setTarget(target) {
      if (!isShown()) return;
      current.target = String(target);
      changed();
    },
  };
}
