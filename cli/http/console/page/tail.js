// @ts-check
// A window on a topic. It holds a few pages at most, however long the topic is.

import { drawNow, el, hasSelectionIn, isAtEnd, redraw } from "./dom.js";
import { get, path, pause, self } from "./hub.js";
import { applyRedactions, show } from "./message.js";
import { button, chip, empty, explain, field, form, soft } from "./parts.js";

/** @typedef {import("./hub.js").Message} Message */
/** @typedef {{messages: Message[], more: boolean}} Page */

const PAGE = 100;
const WINDOW = 3 * PAGE;
/** How many messages are shown before the one that an address names. */
const CONTEXT = 20;

export class Tail {
  /** What the fields hold. @type {Record<string, string>} */
  #typed = { words: "", from: "", thread: "", offset: "" };
  /** What of that is in force. The hub applies it, to new messages too. @type {import("./hub.js").Query | null} */
  #filter = null;
  /** @type {Message[] | undefined} */
  #held;
  /** Whether the window reaches the topic's end, and so takes in what comes. */
  #isLive = false;
  #hasEarlier = false;
  #problem = "";
  /** The window changes by one piece of work at a time. */
  #work = Promise.resolve();

  /** @param {AbortSignal} signal @param {string} topic @param {number} [marked] the offset to open it at */
  constructor(signal, topic, marked) {
    this.signal = signal;
    this.topic = topic;
    this.marked = marked;
    this.#watch();
  }

  /** @type {(query: import("./hub.js").Query) => Promise<Page>} */
  #read = (query) => get(path`v1/topics/${this.topic}/messages`, { ...query, preview: true }, this.signal);

  /** @param {string} [before] @returns {Promise<Page>} */
  async #search(before) {
    const query = { ...this.#filter, before, preview: true };
    /** @type {Page} */
    const { messages, more } = await get(path`v1/topics/${this.topic}/search`, query, this.signal);
    return { messages: messages.reverse(), more };
  }

  /** @param {() => Promise<unknown>} work */
  #do(work) {
    const done = this.#work.then(work).then(() => "", explain);
    this.#work = done.then((problem) => (this.#problem = problem, redraw()));
    return done;
  }

  /** Reads all that is posted from now on, wherever the window is, since any message may redact one in it. */
  async #watch() {
    /** @type {number | undefined} */
    let cursor;
    while (!this.signal.aborted) {
      try {
        if (cursor === undefined) {
          const end = after((await this.#read({ tail: 1 })).messages);
          const problem = await this.#do(() => this.marked === undefined ? this.#toEnd() : this.#toMarked());
          if (problem) throw new Error(problem);
          cursor = end;
        }
        const { messages } = await this.#read({ cursor, wait: true, limit: 1000 });
        const problem = await this.#do(() => this.#takeIn(messages));
        if (problem) throw new Error(problem);
        cursor = Math.max(cursor, after(messages));
      } catch (error) {
        this.#problem = explain(error);
        redraw();
        await pause();
        // A read that waits would leave the problem standing until the next message.
        await this.#do(() => this.#read({ tail: 0 }));
      }
    }
  }

  /** @param {Message[]} news */
  async #takeIn(news) {
    const held = this.#held ?? [];
    applyRedactions([...held, ...news], news);
    if (!this.#isLive || !news.length) return;

    const found = this.#filter ? await this.#search() : { messages: news, more: false };
    const fresh = found.messages.filter((message) => message.offset >= after(held));
    const hasGap = found.more && fresh.length === found.messages.length;
    const all = hasGap ? fresh : [...held, ...fresh];

    // Someone who has scrolled up is reading, and must not lose the place.
    const log = scroller();
    const isReading = !!log && (!isAtEnd(log) || hasSelectionIn(log));
    if (isReading && (hasGap || all.length > WINDOW)) this.#isLive = false;
    else [this.#held, this.#hasEarlier] = [all.slice(-WINDOW), this.#hasEarlier || hasGap || all.length > WINDOW];
  }

  async #toEnd() {
    const { messages, more } = await (this.#filter ? this.#search() : this.#read({ tail: PAGE }));
    [this.#held, this.#isLive, this.#hasEarlier] = [messages, true, this.#filter ? more : !!messages[0]?.offset];
    drawNow();
    scroller()?.scrollTo(0, scroller()?.scrollHeight ?? 0);
  }

  async #toMarked() {
    const { messages, more } = await this.#read({ cursor: Math.max(0, (this.marked ?? 0) - CONTEXT) });
    if (!messages.length) return this.#toEnd();
    [this.#held, this.#isLive, this.#hasEarlier] = [messages, !more, !!messages[0].offset];
    drawNow();

    const [log, row] = [scroller(), document.querySelector(".marked")];
    const top = (/** @type {Element} */ element) => element.getBoundingClientRect().top;
    if (log && row) log.scrollTop += top(row) - top(log) - log.clientHeight / 4;
  }

  async #earlier() {
    const held = this.#held ?? [];
    const first = held[0]?.offset ?? 0;
    const page = await (this.#filter ? this.#search(held[0]?.id) : this.#read({ cursor: Math.max(0, first - PAGE) }));
    const older = page.messages.filter((message) => message.offset < first);

    this.#hasEarlier = this.#filter ? page.more : older.length === PAGE && older[0].offset > 0;
    this.#isLive &&= older.length + held.length <= WINDOW;
    this.#held = [...older, ...held].slice(0, WINDOW);
    drawNow();
    scroller()?.querySelectorAll("li")[older.length - 1]?.scrollIntoView({ block: "nearest" });
  }

  async #later() {
    const held = this.#held ?? [];
    const { messages, more } = await this.#read({ cursor: after(held) });
    this.#hasEarlier ||= held.length + messages.length > WINDOW;
    this.#held = [...held, ...messages].slice(-WINDOW);
    // It is drawn before it is live, so that it does not jump to the end.
    drawNow();
    this.#isLive = !more;
  }

  #apply() {
    const { offset, ...parts } = this.#typed;
    const filter = Object.entries(parts).map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
    this.#filter = filter.length ? Object.fromEntries(filter) : null;
    this.marked = offset && !this.#filter ? Number(offset) : undefined;
    return this.marked === undefined ? this.#toEnd() : this.#toMarked();
  }

  /** @returns {import("./dom.js").Child} */
  draw() {
    const typed = this.#typed;
    const filters = form(
      () => this.#do(() => this.#apply()),
      "row filters",
      field("Words", typed, "words", { type: "search" }),
      field("Sender", typed, "from"),
      field("Task id", typed, "thread"),
      field("Offset", typed, "offset", {
        type: "number",
        min: 0,
        disabled: !!(typed.words || typed.from || typed.thread),
      }),
      el("button", "", "Show"),
    );
    const rows = this.#held?.map((message) =>
      show(message, false, { className: message.offset === this.marked ? "marked" : "" })
    );
    const none = !rows ? "Waiting for the hub…" : this.#filter ? "No message fits." : "No messages yet.";
    const properties = { tabIndex: 0, role: "log", "aria-live": "off", "aria-label": "Messages" };
    const follows = { "data-follows": this.#isLive || undefined };
    const status = this.#problem && !self.outage
      ? el("span", "error end", this.#problem)
      : rows && !self.outage && (this.#isLive ? chip("live", "good end") : soft("There are newer messages", "end"));

    return [
      filters,
      el(
        "div",
        { className: "card log scroller", ...properties, ...follows },
        rows?.length ? el("ol", "", rows) : empty(none),
      ),
      el(
        "div",
        "row heading",
        this.#hasEarlier && button("Earlier", () => this.#do(() => this.#earlier())),
        rows && !this.#isLive && [
          !this.#filter && button("Later", () => this.#do(() => this.#later())),
          button("Go live", () => (typed.offset = "", this.#do(() => this.#toEnd()))),
        ],
        status,
      ),
    ];
  }
}

const scroller = () => document.querySelector(".log");

/** @type {(messages: Message[]) => number} */
const after = (messages) => (messages.at(-1)?.offset ?? -1) + 1;
