// @ts-check
// A window on a topic. It holds a few pages at most, however long the topic is.

import { button, chip, el, empty, explain, field, form } from "./dom.js";
import { ask, pause } from "./hub.js";
import { show } from "./message.js";

/** @typedef {import("./hub.js").Message} Message */

const PAGE = 100;
const WINDOW = 3 * PAGE;

/** @type {import("./hub.js").View} */
export function tail(place, leaving, topic) {
  const [words, sender, thread, offset] = [
    field("Words", "search"),
    field("Sender"),
    field("Task id"),
    field("From offset", "number"),
  ];
  const [list, status] = [el("ol", ""), el("span", "soft")];
  const log = el(
    "div",
    { className: "card log", tabIndex: 0, role: "log", ariaLabel: "Messages", ariaLive: "off" },
    list,
  );
  const [earlier, later] = [
    button("Earlier", () => start(() => turn(-1))),
    button("Later", () => start(() => turn(1))),
  ];
  const live = button("Go live", () => (words.value = offset.value = "", start(open)));
  /** @type {{message: Message, row: HTMLElement}[]} */
  let held = [];
  let task = new AbortController();

  /** @type {(from?: number) => Promise<Message[]>} */
  const page = (from) => ask("page", { topic, from, thread: thread.value.trim() || null }, task.signal);
  const next = () => (held.at(-1)?.message.offset ?? -1) + 1;
  const atEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 40;

  /** Shows these messages, reusing the rows of those that stay. @param {Message[]} messages */
  function hold(messages) {
    const rows = new Map(held.map(({ message, row }) => [message.offset, row]));
    held = messages.map((message) => ({ message, row: rows.get(message.offset) ?? show(message, false) }));
    held.forEach(({ message, row }) => row.hidden = !message.sender.includes(sender.value.trim().toLowerCase()));
    const filtered = words.value || sender.value || thread.value || offset.value;
    const none = filtered
      ? empty("Nothing here fits.")
      : empty("No messages yet. Post one with:", `termlink channel post ${topic} --payload TEXT`);
    const kept = new Set(held.map(({ row }) => row));
    [...list.children].forEach((row) => kept.has(/** @type {HTMLElement} */ (row)) || row.remove());
    held.forEach(({ row }, index) =>
      list.children[index] === row || list.insertBefore(row, list.children[index] ?? null)
    );
    if (held.every(({ row }) => row.hidden)) list.append(el("li", "", none));
  }

  /** Ends what the window was doing, and does `work`. @param {(signal: AbortSignal) => Promise<void>} work */
  async function start(work) {
    task.abort();
    const { signal } = task = new AbortController();
    [live.hidden, earlier.disabled, later.disabled] = [false, !!(words.value || thread.value), !!words.value];
    status.replaceChildren();
    await work(signal).catch((error) => signal.aborted || status.replaceChildren(el("span", "error", explain(error))));
  }

  /** @param {AbortSignal} signal */
  async function open(signal) {
    if (words.value) {
      /** @type {Message[]} */
      const found = await ask("search", { topic, words: [words.value], from: sender.value.trim() || null }, signal);
      hold(
        found.filter(({ metadata }) => !thread.value || metadata._thread === thread.value.trim().toUpperCase())
          .reverse(),
      );
      status.replaceChildren(found.length < PAGE ? "All matches" : `The newest ${PAGE} matches`);
    } else {
      hold(await page(offset.value ? Number(offset.value) : undefined));
    }
    log.scrollTop = offset.value && !words.value ? 0 : log.scrollHeight;
    if (!words.value && !offset.value) await follow(signal);
  }

  /** @param {AbortSignal} signal */
  async function follow(signal) {
    [live.hidden, later.disabled] = [true, true];
    while (!signal.aborted) {
      status.replaceChildren(chip("live", "good live"));
      try {
        if (!await ask("wait", { topic, from: next(), thread: thread.value.trim() || null }, signal)) continue;
        // Someone who has scrolled up is reading, and must not lose the place.
        if (!atEnd() && held.length >= WINDOW) {
          return start(() => Promise.resolve(status.replaceChildren("Paused; there are newer messages")));
        }
        const [news, following] = [await page(next()), atEnd()];
        const all = [...held.map(({ message }) => message), ...news];
        // A flood is skipped, not queued: Earlier still reaches all of it.
        hold(!following ? all : news.length === PAGE ? await page() : all.slice(-WINDOW));
        if (following) log.scrollTop = log.scrollHeight;
        await new Promise((resume) => setTimeout(resume, 100));
      } catch (error) {
        if (signal.aborted) return;
        status.replaceChildren(el("span", "error", explain(error)));
        await pause();
      }
    }
  }

  /** @param {number} direction */
  async function turn(direction) {
    const [old, first] = [held.map(({ message }) => message), held[0]?.message.offset ?? 0];
    const edge = held.at(direction < 0 ? 0 : -1)?.row;
    const more = direction < 0
      ? (await page(Math.max(0, first - PAGE))).filter((message) => message.offset < first)
      : await page(next());
    hold(direction < 0 ? [...more, ...old].slice(0, WINDOW) : [...old, ...more].slice(-WINDOW));
    if (edge) {
      log.scrollTop += edge.getBoundingClientRect().top - log.getBoundingClientRect().top - log.clientHeight / 2;
    }
    if (!more.length) status.replaceChildren(direction < 0 ? "That is the first that is kept" : "That is the last");
  }

  place.append(
    form(() => start(open), "row filters", words, sender, thread, offset, el("button", "", "Filter")),
    log,
    el("div", "row", earlier, later, live, el("span", "end", status)),
  );
  leaving.addEventListener("abort", () => task.abort());
  start(open);
}
