// All that is known of one launch.

export async function launchView() {
  const events = await loadEvents();
  const view = h("div.page");
  /** @param {string} target `PROCESS/NUMBER` */
  async function open(target) {
    const [process, launch] = target.split("/").map(Number);
    const row = events.launch.findIndex((number, at) => number === launch && events.process[at] === process);
    fill(view, card(null, row < 0 ? note("That launch is not in this page.") : await eventDetails(events, row)));
  }
  return Object.assign(view, { open });
}
