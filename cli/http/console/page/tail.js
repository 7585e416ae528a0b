// @ts-check
// A window on a topic. It holds a few pages at most, however long the topic is.

import { button, chip, el, empty, explain, field, form } from "./dom.js";
import { get, path, pause } from "./hub.js";
import { show } from "./message.js";

/** @typedef {import("./hub.js").Message} Message */
/** @typedef {{words: string[], from: string | null, thread: string | null}} Filter */

const PAGE = 100;
const WINDOW = 3 * PAGE;

/** @type {import("./hub.js").View} */
export function tail(place, leaving, topic) {
  const [words, sender, thread] = [field("Words", "search"), field("Sender"), field("Task id")];
  const offset = Object.assign(field("Offset", "number"), { min: "0" });
  const [list, status] = [el("ol", ""), el("span", "soft")];
  const log = el("div", { className: "card log", tabIndex: 0, role: "log", ariaLabel: "Messages" }, list);
  const earlier = button("Earlier", () => start(() => turn(-1)));
  const later = button("Later", () => start(() => turn(1)));
  const live = button("Go live", () => (offset.value = "", log.focus(), start(open)));
  /** @type {Message[]} */
  let held = [];
  /** @type {Map<number, HTMLElement>} */
  let rows = new Map();
  /** @type {Filter | null} */
  let filter = null;
  let task = new AbortController();

  /** The page from an offset, or else the last one. @type {(from?: number, wait?: boolean) => Promise<Message[]>} */
  const page = async (from, wait) => {
    const start = from === undefined ? { tail: PAGE } : { cursor: from };
    /** @type {{messages: Message[]}} */
    const { messages } = await get(path`v1/topics/${topic}/messages`, { ...start, wait, preview: true }, task.signal);
    return messages;
  };
  /** @type {(before?: string) => Promise<Message[]>} */
  const matches = async (before) => {
    const query = { ...filter, words: filter?.words.join(" "), before, preview: true };
    /** @type {{messages: Message[], more: boolean}} */
    const { messages, more } = await get(path`v1/topics/${topic}/search`, query, task.signal);
    earlier.disabled = !more;
    return messages.reverse();
  };
  const atEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 40;

  /** Shows these messages, leaving alone the rows of those that stay. @param {Message[]} messages */
  function hold(messages) {
    held = messages;
    rows = new Map(held.map((message) => [message.offset, rows.get(message.offset) ?? show(message, false)]));
    const wanted = /** @type {Element[]} */ ([...rows.values()]);
    [...list.children].forEach((row) => wanted.includes(row) || row.remove());
    wanted.forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
    const post = `termlink channel post ${topic} --payload TEXT`;
    if (!held.length) {
      list.append(el("li", "", filter ? empty("No message fits.") : empty("No messages yet. Post one with:", post)));
    }
  }

  /** Ends what the window was doing, and does `work`. @param {(signal: AbortSignal) => Promise<void>} work */
  async function start(work) {
    task.abort();
    const { signal } = task = new AbortController();
    [live.hidden, later.hidden] = [false, !!filter];
    status.replaceChildren("Waiting for the hub…");
    await work(signal).catch((error) => signal.aborted || status.replaceChildren(el("span", "error", explain(error))));
  }

  /** @param {AbortSignal} signal */
  async function open(signal) {
    const [from, task] = [sender.value.trim().toLowerCase(), thread.value.trim().toUpperCase()];
    filter = {
      words: words.value.toLowerCase().split(/\s+/).filter(Boolean),
      from: from || null,
      thread: task || null,
    };
    filter = filter.words.length || from || task ? filter : null;
    [earlier.disabled, later.hidden] = [false, !!filter];
    const jumped = offset.value && !filter ? await page(Number(offset.value)) : [];
    if (jumped.length) {
      hold(jumped);
      log.scrollTop = 0;
      return status.replaceChildren();
    }
    const last = await page();
    hold(filter ? await matches() : last);
    log.scrollTop = log.scrollHeight;
    await follow(signal, Math.max(after(last), after(held)));
  }

  /** @type {(signal: AbortSignal, from: number) => Promise<void>} */
  async function follow(signal, from) {
    live.hidden = later.hidden = true;
    while (!signal.aborted) {
      status.replaceChildren(chip("live", "good live"));
      try {
        const news = await page(from, true);
        if (!news.length) continue;
        // Someone who has scrolled up is reading, and must not lose the place.
        if (!atEnd() && held.length >= WINDOW) {
          return start(() => Promise.resolve(status.replaceChildren("Paused; there are newer messages")));
        }
        // A flood is skipped, not queued: Earlier still reaches all of it.
        if (news.length === PAGE && atEnd()) return start(open);
        const [following, all] = [atEnd(), [...held, ...news.filter((message) => fits(message, filter))]];
        hold(following ? all.slice(-WINDOW) : all);
        if (following) log.scrollTop = log.scrollHeight;
        from = Math.max(from, after(news));
      } catch (error) {
        if (signal.aborted) return;
        status.replaceChildren(el("span", "error", explain(error)));
        await pause();
      }
    }
  }

  /** @param {number} direction */
  async function turn(direction) {
    const [first, edge] = [held.at(0), direction < 0 ? list.firstElementChild : list.lastElementChild];
    const before = async () =>
      (await page(Math.max(0, (first?.offset ?? 0) - PAGE))).filter((message) => message.offset < (first?.offset ?? 0));
    const more = await (direction > 0 ? page(after(held)) : filter ? matches(first?.id) : before());
    hold(direction < 0 ? [...more, ...held].slice(0, WINDOW) : [...held, ...more].slice(-WINDOW));
    const top = (/** @type {Element} */ element) => element.getBoundingClientRect().top;
    if (edge) log.scrollTop += top(edge) - top(log) - log.clientHeight / 2;
    status.replaceChildren(more.length ? "" : direction < 0 ? "That is the first that is kept" : "That is the last");
  }

  const filters = form(() => start(open), "row filters", words, sender, thread, offset, el("button", "", "Show"));
  filters.oninput = () => offset.disabled = !!(words.value || sender.value || thread.value);
  log.ariaLive = "off";
  place.append(filters, log, el("div", "row", earlier, later, live, el("span", "end", status)));
  leaving.addEventListener("abort", () => task.abort());
  start(open);
}

/** @type {(messages: Message[]) => number} */
const after = (messages) => (messages.at(-1)?.offset ?? -1) + 1;

/** The hub's search, for messages as they arrive. @type {(message: Message, filter: Filter | null) => boolean} */
function fits({ payload = "", sender, sender_id: id, metadata }, filter) {
  const { words = [], from, thread } = filter ?? {};
  return words.every((word) => payload.toLowerCase().includes(word)) &&
    (!from || [sender, sender.split("@")[0], id].includes(from)) && (!thread || metadata._thread === thread);
}
