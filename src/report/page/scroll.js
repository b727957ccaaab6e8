// Keeps in the address how far an element is scrolled.

/** @import { ViewState } from "./address.js" */

/**
 * Returns what scrolls the element back to its place, to be called when its content is there.
 * @param {HTMLElement} element
 * @param {ViewState} state
 * @param {string} key
 * @param {() => boolean} isSettled False while the content is being replaced, which scrolls too.
 */
export function keepScroll(element, state, key, isSettled) {
  let wanted = 0;
  // Pictures arrive after the text, so the place may not exist yet.
  const growth = new ResizeObserver(reach);
  function reach() {
    element.scrollTop = wanted;
    if (element.scrollTop >= wanted - 1) giveUp();
  }
  function giveUp() {
    wanted = 0;
    growth.disconnect();
  }
  const note = () => isSettled() && !wanted && state.set({ [key]: Math.round(element.scrollTop) || null });
  element.addEventListener("scroll", note);
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    element.addEventListener(type, giveUp, { capture: true, passive: true });
  }
  return () => {
    giveUp();
    wanted = state.numbers(key)[0] ?? 0;
    for (const child of element.children) growth.observe(child);
    reach();
  };
}
