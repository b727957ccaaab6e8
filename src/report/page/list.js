// A list that can hold millions of rows, since only those in sight exist.

const ROW_HEIGHT = 26;
/** Browsers cap an element's height. */
const TALLEST_LIST = 4e6;

/** `cells(item)` makes a row's content, and `choose(item)` hears of a new selection. `state` keeps its place. */
function longList(name, { label, cells, choose, state }) {
  let items = [],
    first = 0,
    selected = -1,
    ownScroll = -1,
    chosen;
  const rows = h("div.rows"),
    extent = h("div", rows);
  const element = h(`div.list.${name}`, { tabindex: 0, role: "listbox", "aria-label": label }, extent);
  const inSight = () => Math.max(1, Math.floor(element.clientHeight / ROW_HEIGHT));
  const lastFirst = () => Math.max(0, items.length - inSight());
  const scrollRange = () => Math.max(1, element.scrollHeight - element.clientHeight);

  function row(at) {
    const attributes = {
      id: `${name}-${at}`,
      role: "option",
      "aria-selected": at === selected,
      onclick: () => move(at),
    };
    return h("div.row", attributes, cells(items[at]));
  }

  function draw() {
    first = clamp(first, 0, lastFirst());
    extent.style.height = `${Math.min(items.length * ROW_HEIGHT, TALLEST_LIST)}px`;
    const count = Math.min(inSight(), items.length);
    fill(rows, count ? Array.from({ length: count }, (_, at) => row(first + at)) : note("Nothing matches."));
    element.setAttribute("aria-activedescendant", `${name}-${selected}`);
  }

  function reveal(at) {
    selected = at;
    const isNear = at >= first - 1 && at <= first + inSight();
    first = isNear ? clamp(first, at - inSight() + 1, at) : at - (inSight() >> 1);
    scrollTo(first);
  }

  function scrollTo(at) {
    first = Math.round(at);
    draw();
    element.scrollTop = (first / Math.max(1, lastFirst())) * scrollRange();
    ownScroll = element.scrollTop;
    state.set({ first: first || null });
  }

  function move(to) {
    if (items.length === 0) return;
    reveal(clamp(to, 0, items.length - 1));
    choose((chosen = items[selected]));
  }

  element.onscroll = () => {
    if (element.scrollTop === ownScroll) return;
    ownScroll = -1;
    first = Math.round((element.scrollTop / scrollRange()) * lastFirst());
    draw();
    state.set({ first: first || null });
  };
  onKeys(element, {
    ArrowDown: () => move(selected + 1),
    ArrowUp: () => move(selected - 1),
    PageDown: () => move(selected + inSight()),
    PageUp: () => move(selected - inSight()),
    Home: () => move(0),
    End: () => move(Infinity),
  });
  // A list that was out of the page comes back scrolled to its top.
  new ResizeObserver(() => element.isConnected && scrollTo(first)).observe(element);
  return {
    element,
    /** Scrolls to where the list was left. The selection may have been scrolled out of sight there. */
    returnTo: scrollTo,
    /** The chosen item stays chosen, among its neighbours. False if it is not among those shown. */
    show(shown) {
      const at = shown.indexOf(chosen);
      [items, first, selected] = [shown, 0, -1];
      scrollTo(at - (inSight() >> 1));
      if (at >= 0) move(at);
      return at >= 0;
    },
    forget: () => (chosen = undefined),
    /** False if the item is not in the list. */
    select(item) {
      const at = items.indexOf(item);
      if (at >= 0) move(at);
      return at >= 0;
    },
    enter() {
      element.focus();
      move(Math.max(selected, 0));
    },
  };
}

/** A search field that hands the keyboard on to its list. */
function searchField(placeholder, list, oninput) {
  const field = h("input", { type: "search", placeholder, "aria-label": placeholder, spellcheck: false, oninput });
  onKeys(field, { Enter: list.enter, ArrowDown: list.enter, Escape: () => list.element.focus() });
  return field;
}
