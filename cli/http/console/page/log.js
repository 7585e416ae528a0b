// @ts-check
// Messages from all topics, newest first: the latest, or those that fit a filter.

import { drawNow, el, find, hasSelectionIn, redraw } from "./dom.js";
import { get, Live } from "./hub.js";
import { applyRedactions, show } from "./message.js";
import { address, button, counted, empty, explain, field, form, heading } from "./parts.js";

/**
 * @typedef {{message: import("./hub.js").Message, to: string | null}} Entry
 * @typedef {{entries: Entry[], more: boolean}} Entries
 * @typedef {import("./dom.js").Child} Child
 */

/** @type {import("./hub.js").View} */
export function log(signal, name) {
  const given = new URLSearchParams(name);
  const filter = Object.fromEntries(["words", "from", "thread"].map((part) => [part, given.get(part) ?? ""]));
  const begin = () => Object.values(filter).some((text) => text.trim()) ? matches(filter) : latest(signal);
  let feed = begin();

  const apply = () => {
    history.replaceState(null, "", address("log", String(new URLSearchParams(filter))));
    feed.end();
    feed = begin();
  };
  return () => [
    heading("Log", feed.news?.()),
    form(
      apply,
      "row filters",
      field("Words", filter, "words", { type: "search" }),
      field("Sender", filter, "from"),
      field("Task id", filter, "thread"),
      el("button", "", "Show"),
    ),
    feed.draw(),
  ];
}

/** @type {import("./hub.js").View} */
export function search(_signal, words) {
  const filter = { words };
  let feed = words ? matches(filter) : null;
  const apply = () => {
    history.replaceState(null, "", address("search", filter.words.trim()));
    feed = matches(filter);
  };
  const input = field("Words", filter, "words", { type: "search", required: true });
  return () => [
    heading("Search"),
    form(apply, "row filters", input, el("button", "", "Search")),
    feed?.draw() ?? empty("Find the messages that hold every word, in all that you may read."),
  ];
}

/** @typedef {{draw: () => Child, end: () => void, news?: () => Child}} Feed */

/** A list that grows at its old end. */
class Pages {
  /** @type {Entry[]} */
  entries = [];
  more = true;
  isLoading = false;
  problem = "";

  /** @param {() => Promise<Entries>} loadOlder */
  constructor(loadOlder) {
    this.loadOlder = loadOlder;
  }

  async older() {
    if (this.isLoading) return;
    [this.isLoading, this.problem] = [true, ""];
    try {
      const { entries, more } = await this.loadOlder();
      this.entries.push(...entries);
      this.more = more;
    } catch (error) {
      this.problem = explain(error);
    }
    this.isLoading = false;
    redraw();
  }

  /** @param {string} ifNone @returns {Child} */
  draw(ifNone) {
    const rows = this.entries.map(({ message, to }) => show(message, to ?? true));
    const older = button(this.problem ? "Try again" : "Older", () => this.older());
    return [
      rows.length ? el("div", "card feed", el("ol", "", rows)) : !this.more && empty(ifNone),
      this.problem && el("p", "error", this.problem),
      this.isLoading ? el("p", "soft", "Waiting for the hub…") : this.more && el("div", "", older),
    ];
  }
}

/** A search may read all of the hub's history, so it is not repeated by itself.
 * @type {(filter: Record<string, string>) => Feed} */
function matches(filter) {
  const query = Object.fromEntries(Object.entries(filter).map(([name, text]) => [name, text.trim()]));
  /** @type {Pages} */
  const pages = new Pages(() => get("console/search", { ...query, before: pages.entries.at(-1)?.message.id }));
  pages.older();
  return { draw: () => pages.draw("No message fits."), end: () => {} };
}

/** @type {(leaving: AbortSignal) => Feed} */
function latest(leaving) {
  const ending = new AbortController();
  /** What has come while the reader was busy with the list. @type {Entries} */
  let held = { entries: [], more: false };
  /** Whether more has come than is held, so that it does not join up with the list. */
  let hasGap = false;
  const idsOf = (/** @type {Entry[]} */ entries) => new Set(entries.map(({ message }) => message.id));

  // The hub counts from its newest message, so a page may repeat some that are here, but leaves none out.
  let unseen = 0;
  /** @type {Pages} */
  const pages = new Pages(async () => {
    /** @type {Entries} */
    const { entries, more } = await get("console/log", { skip: pages.entries.length + held.entries.length + unseen });
    const [known, oldest] = [idsOf([...pages.entries, ...held.entries]), pages.entries.at(-1)?.message.ts ?? Infinity];
    const newer = entries.filter(({ message }) => !known.has(message.id) && message.ts > oldest);
    const older = entries.filter(({ message }) => !known.has(message.id) && message.ts <= oldest);
    unseen += newer.length;
    return { entries: older, more: more && older.length + newer.length > 0 };
  });

  const release = () => {
    if (hasGap) [pages.entries, pages.more, unseen] = [[], held.more, 0];
    pages.entries.unshift(...held.entries);
    [held, hasGap] = [{ entries: [], more: false }, false];
  };
  const live = new Live(AbortSignal.any([leaving, ending.signal]), async () => {
    /** @type {Entries} */
    const page = await get("console/log");
    const all = [...held.entries, ...pages.entries];
    applyRedactions(all.map(({ message }) => message), page.entries.map(({ message }) => message));

    const known = idsOf(all);
    const fresh = page.entries.filter(({ message }) => !known.has(message.id));
    const joinsUp = fresh.length < page.entries.length;
    held = joinsUp ? { ...held, entries: [...fresh, ...held.entries] } : page;
    hasGap ||= !joinsUp;
    if (!pages.entries.length || !isReading()) release();
    return true;
  });

  const showNews = () => (release(), drawNow(), scrollTo(0, 0));
  const label = () => hasGap ? "Show new messages" : `Show ${counted(held.entries.length, "new message")}`;
  return {
    draw: () => live.show(() => pages.draw("Nothing has been said yet.")),
    news: () => held.entries.length > 0 && button(label(), showNews, "primary floating"),
    end: () => ending.abort(),
  };
}

const isReading = () =>
  scrollY > 0 || hasSelectionIn(find("main")) || !!document.querySelector(".feed:is(:hover, :focus-within)");
