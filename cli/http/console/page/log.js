// @ts-check
// Messages from all topics: the latest, those that a search finds, and one by its id.

import { button, complain, el, empty, explain, field, form } from "./dom.js";
import { get, keep, path, post, refresh } from "./hub.js";
import { show } from "./message.js";

/**
 * @typedef {import("./hub.js").Message} Message
 * @typedef {{entries: {message: Message, to: string | null}[], more: boolean}} Entries
 */

const PAGE = 100;

/** @type {(found: Entries) => HTMLElement} */
const list = ({ entries }) =>
  el("div", "card", el("ol", "", ...entries.map(({ message, to }) => show(message, to ?? true))));

/** @type {import("./hub.js").View} */
export function log(page, signal) {
  let count = PAGE;
  const showOlder = () => {
    count += PAGE;
    refresh();
  };

  page.append(el("h1", "", "Log"), el("p", "soft", "All that you may read, newest first."));
  keep(page, signal, () => get("console/log", { count }), (/** @type {Entries} */ found) => [
    found.entries.length ? list(found) : empty("Nothing has been said yet."),
    found.more && el("div", "", button("Older", showOlder)),
  ]);
}

/** @type {import("./hub.js").View} */
export function search(page, signal, words) {
  const input = Object.assign(field("Words", "search"), { value: words, required: true });
  const open = () => location.hash = `search/${encodeURIComponent(input.value.trim())}`;
  page.append(el("h1", "", "Search"), form(open, "row filters", input, el("button", "", "Search")));
  if (!words) return page.append(empty("Find the messages that hold every word, in all that you may read."));

  // A search may read all of the hub's history, so it is not repeated by itself.
  /** @param {string} [before] */
  const showPage = async (before) => {
    try {
      /** @type {Entries} */
      const found = await get("console/search", { words, before }, signal);
      page.append(found.entries.length ? list(found) : empty("No message fits."));
      const older = button("Older", () => {
        older.remove();
        showPage(found.entries.at(-1)?.message.id);
      });
      if (found.more) page.append(older);
    } catch (error) {
      page.append(el("p", "error", explain(error)));
    }
  };
  showPage();
}

/** The page that a notification of mail, or a note, leads to. @type {import("./hub.js").View} */
export function oneMessage(page, signal, id) {
  const markRead = () => post(path`v1/messages/${id}/read`).then(() => location.hash = "needs", complain);
  keep(page, signal, () => get(path`v1/messages/${id}`), (/** @type {{message: Message}} */ { message }) => {
    const { branch, slug } = message.metadata;
    const isNote = message.topic.startsWith("handoff:");
    const row = show(message, !isNote, !isNote && el("div", "", button("Mark as read", markRead)));
    return [el("h1", "", isNote ? `${slug} on ${branch}` : "Message"), el("div", "card whole", el("ol", "", row))];
  });
}
