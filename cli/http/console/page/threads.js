// @ts-check
// The list of threads, and one task's thread across all agents.

import { button, card, chip, counted, el, empty, field, form, link, when } from "./dom.js";
import { get, keep, refresh } from "./hub.js";
import { show } from "./message.js";

/**
 * @typedef {import("./hub.js").Message} Message
 * @typedef {{recipient: string, state: string, notified_at: number | null, read_at: number | null, answered_at: number | null}} Receipt
 * @typedef {{entries: {message: Message, to: string | null, receipts: Receipt[]}[], more: boolean}} Thread
 */

/** @type {import("./hub.js").View} */
export function threads(page, signal, name) {
  const task = Object.assign(field("Task id"), { value: name, required: true });
  const open = () => location.hash = `thread/${encodeURIComponent(task.value.trim().toUpperCase())}`;
  page.append(el("div", "row", el("h1", "", name || "Threads"), form(open, "row end", task, el("button", "", "Open"))));
  if (!name) return listThreads(page, signal);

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
      ...entries.map(({ message, to, receipts }) =>
        show(message, to ?? true, receipts.length > 0 && el("div", "row", ...receipts.map(receipt)))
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

/** @type {(page: HTMLElement, signal: AbortSignal) => void} */
function listThreads(page, signal) {
  /** @param {{thread: string, count: number, last_ts: number}} summary */
  const row = ({ thread, count, last_ts: last }) =>
    el(
      "li",
      "row",
      link(thread, "thread", thread),
      el("span", "soft", counted(count, "message")),
      el("span", "soft end", when(last)),
    );

  keep(page, signal, () => get("console/threads"), ({ threads }) => [
    threads.length
      ? card("Latest", threads.map(row))
      : empty("A message that starts with a task id, such as [T-1429], begins a thread."),
  ]);
}

/** @param {Receipt} receipt */
function receipt({ recipient, state, notified_at, read_at, answered_at }) {
  const at = answered_at ?? read_at ?? notified_at;
  const words = { answered: "answered", read: "read it", notified: "was notified" }[state] ?? "has yet to read it";
  return chip(`${recipient} ${words}${at ? ` · ${when(at)}` : ""}`, read_at ? "good" : "warn");
}
