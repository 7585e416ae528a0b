// @ts-check
// The list of threads, and one task's thread across all agents.

import { drawNow, el } from "./dom.js";
import { Extent, get, Live } from "./hub.js";
import { show } from "./message.js";
import { address, card, chip, counted, empty, field, form, heading, item, link, soft, when } from "./parts.js";

/**
 * @typedef {{recipient: string, state: string, notified_at: number | null, read_at: number | null, answered_at: number | null}} Receipt
 * @typedef {{message: import("./hub.js").Message, to: string | null, receipts: Receipt[]}} Entry
 * @typedef {{thread: string, count: number, last_ts: number}} Summary
 */

/** @type {import("./hub.js").View} */
export function threads(signal, name) {
  const typed = { task: name };
  const open = () => location.hash = address("thread", typed.task.trim());
  const draw = name ? oneThread(signal, name) : allThreads(signal, name);
  return () => [
    heading(
      name || "Threads",
      form(open, "row end", field("Task id", typed, "task", { required: true }), el("button", "", "Open")),
    ),
    draw(),
  ];
}

/** It opens at its end. @type {import("./hub.js").View} */
function oneThread(signal, thread) {
  const extent = new Extent();
  /** @type {Live<{entries: Entry[], more: boolean}>} */
  const live = new Live(signal, async () => {
    const found = await get("console/thread", { thread, count: extent.count }, signal);
    if (!live.data) {
      live.data = found;
      drawNow();
      document.querySelector(".timeline > :last-child")?.scrollIntoView({ block: "nearest" });
    }
    return found;
  });

  /** @param {Entry} entry */
  const row = ({ message, to, receipts }) =>
    show(message, to ?? true, { below: receipts.length > 0 && el("div", "row", receipts.map(receipt)) });
  const start = `termlink agent contact NAME --message "[${thread}] …"`;
  return () =>
    live.show(({ entries, more }) => [
      more && extent.button("Earlier"),
      entries.length
        ? el("ol", "timeline", entries.map(row))
        : empty("You may read no message in this thread. Start it with:", start),
    ]);
}

/** @type {import("./hub.js").View} */
function allThreads(signal) {
  const extent = new Extent();
  /** @type {Live<{threads: Summary[]}>} */
  const live = new Live(signal, () => get("console/threads", { count: extent.count + 1 }));
  /** @param {Summary} summary */
  const row = ({ thread, count, last_ts: last }) =>
    item(thread, "row", link(thread, "thread", thread), soft(counted(count, "message")), soft(when(last), "end"));

  return () =>
    live.show(({ threads }) => [
      threads.length
        ? card("Latest", threads.slice(0, extent.count).map(row))
        : empty("A message that starts with a task id, such as [T-1429], begins a thread."),
      threads.length > extent.count && extent.button("Older"),
    ]);
}

/** @param {Receipt} receipt */
function receipt({ recipient, state, notified_at, read_at, answered_at }) {
  const at = answered_at ?? read_at ?? notified_at;
  const words = { answered: "answered", read: "read it", notified: "was notified" }[state] ?? "has yet to read it";
  return chip(`${recipient} ${words}${at ? ` · ${when(at)}` : ""}`, read_at ? "good" : "warn");
}
