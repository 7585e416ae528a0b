// @ts-check
// The user's own mail, and one task's thread across all agents.

import { button, chip, complain, el, empty, field, form, when } from "./dom.js";
import { get, keep, path, post, refresh } from "./hub.js";
import { show } from "./message.js";

/**
 * @typedef {import("./hub.js").Message} Message
 * @typedef {{recipient: string, state: string, notified_at: number | null, read_at: number | null, answered_at: number | null}} Receipt
 * @typedef {{entries: {message: Message, receipts: Receipt[]}[], more: boolean}} Thread
 */

/** @type {import("./hub.js").View} */
export function mail(page, signal) {
  /** @param {string} id */
  const markRead = (id) => post(path`v1/messages/${id}/read`).then(refresh, complain);
  /** @param {Message} message */
  const row = (message) => show(message, true, el("div", "", button("Mark as read", () => markRead(message.id))));
  page.append(
    el("h1", "", "Mail"),
    el("p", "soft", "What is addressed to you. It stays unread until you reply, or mark it."),
  );
  const load = () => get("v1/inbox", { peek: true, preview: true });
  keep(page, signal, load, (/** @type {{messages: Message[]}} */ { messages: unread }) => [
    unread.length ? el("div", "card", el("ol", "", ...unread.map(row))) : empty("You have no unread mail."),
  ]);
}

/** @type {import("./hub.js").View} */
export function thread(page, signal, name) {
  const task = Object.assign(field("Task id"), { value: name, required: true });
  const open = () => location.hash = `thread/${encodeURIComponent(task.value.trim().toUpperCase())}`;
  page.append(el("div", "row", el("h1", "", name || "Thread"), form(open, "row end", task, el("button", "", "Open"))));
  if (!name) {
    return page.append(
      empty("Enter a task id, such as T-1429, to see all that was said of it, by whom, and who has read it."),
    );
  }
  /** @type {string | undefined} */
  let after;
  const turn = (/** @type {string | undefined} */ id) => (after = id, refresh());
  const load = () => get("console/thread", { thread: name, after });
  keep(page, signal, load, (/** @type {Thread} */ { entries, more }) => [
    !entries.length &&
    empty(
      "You may read no message in this thread. Start it with:",
      `termlink agent contact NAME --message "[${name}] …"`,
    ),
    el(
      "ol",
      "timeline",
      ...entries.map(({ message, receipts }) =>
        show(message, true, receipts.length > 0 && el("div", "row", ...receipts.map(receipt)))
      ),
    ),
    el(
      "div",
      "row",
      after && button("From the start", () => turn(undefined)),
      more && button("Later", () => turn(entries.at(-1)?.message.id)),
    ),
  ]);
}

/** @param {Receipt} receipt */
function receipt({ recipient, state, notified_at, read_at, answered_at }) {
  const at = answered_at ?? read_at ?? notified_at;
  const words = { answered: "answered", read: "read it", notified: "was notified" }[state] ?? "has yet to read it";
  return chip(`${recipient} ${words}${at ? ` · ${when(at)}` : ""}`, read_at ? "good" : "warn");
}
