// A list that can hold millions of rows, since only those in sight exist.

const ROW_HEIGHT = 26;
/** Browsers cap an element's height. */
const TALLEST_LIST = 4e6;

/** `cells(item)` makes a row's content, and `choose(item)` hears of a new selection. */
function longList(name, { label, cells, choose }) {
  let items = [],
    first = 0,
    selected = -1,
    ownScroll = -1;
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
    draw();
    element.scrollTop = (first / Math.max(1, lastFirst())) * scrollRange();
    ownScroll = element.scrollTop;
  }

  function move(to) {
    if (items.length === 0) return;
    reveal(clamp(to, 0, items.length - 1));
    choose(items[selected]);
  }

  element.onscroll = () => {
    if (element.scrollTop === ownScroll) return;
    ownScroll = -1;
    first = Math.round((element.scrollTop / scrollRange()) * lastFirst());
    draw();
  };
  onKeys(element, {
    ArrowDown: () => move(selected + 1),
    ArrowUp: () => move(selected - 1),
    PageDown: () => move(selected + inSight()),
    PageUp: () => move(selected - inSight()),
    Home: () => move(0),
    End: () => move(Infinity),
  });
  new ResizeObserver(draw).observe(element);
  return {
    element,
    show(shown) {
      [items, first] = [shown, 0];
      reveal(-1);
    },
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

/** A query's words, and the launch that it names as `#7`. */
function parseQuery(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean),
    isLaunch = (word) => /^#\d+$/.test(word);
  return { words: words.filter((word) => !isLaunch(word)), launch: Number(words.find(isLaunch)?.slice(1)) };
}
