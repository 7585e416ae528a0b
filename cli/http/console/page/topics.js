// @ts-check
// The list of topics, and one topic with its invariants.

import { postTo } from "./composer.js";
import { button, card, chip, counted, el, empty, explain, field, link } from "./dom.js";
import { get, keep, path, refresh } from "./hub.js";
import { tail } from "./tail.js";

/**
 * @typedef {{name: string, description: string, count: number, first_offset: number, private: boolean, retention: string, locked?: boolean}} Topic
 * @typedef {Topic & {receipts: {sender: string, up_to: number}[], invariants: {id: string, rule: string}[]}} About
 * @typedef {{invariant: string, offset: number, reason: string}} Violation
 */

/** @type {import("./hub.js").View} */
export function topics(page, signal, name) {
  if (name) return topic(page, signal, name);

  const filter = field("Filter", "search");
  filter.oninput = refresh;
  page.append(el("div", "row", el("h1", "", "Topics"), el("span", "end", filter)));

  const load = () => get("console/topics", { filter: filter.value });
  keep(page, signal, load, (/** @type {{topics: Topic[], more: number}} */ { topics, more }) => {
    if (!topics.length) {
      return [empty("No topic that you may see fits. Make one with:", "termlink channel create NAME")];
    }
    const groups = Map.groupBy(topics, ({ name }) => name.startsWith("dm:") ? "Direct" : "Channels");
    return [
      ...[...groups].map(([title, own]) => card(title, own.map(row))),
      more > 0 && el("p", "soft", `There are ${more} more. Narrow them with the filter.`),
    ];
  });
}

/** @param {Topic} topic */
function row({ name, description, count, retention, private: closed, locked }) {
  const direct = name.startsWith("dm:");
  return el(
    "li",
    "row",
    link(direct ? description : name, "topics", name),
    locked ? chip("locked", "bad") : !direct && closed && chip("private"),
    retention !== "forever" && chip(retention),
    !direct && el("span", "soft", description),
    el("span", "soft end", counted(count, "message")),
  );
}

/** @type {import("./hub.js").View} */
function topic(page, signal, name) {
  const messages = el("div", "stack");
  const side = el("aside", "stack");
  /** @type {{text: string, found?: Violation[]}} */
  let verdict = { text: "The hub enforces them on each post. Verify checks all that is stored." };
  const verify = async () => {
    const say = (/** @type {typeof verdict} */ news) => (verdict = news, refresh());
    say({ text: "Checking every signature and link…" });
    try {
      /** @type {{violations: Violation[]}} */
      const { violations } = await get(path`v1/topics/${name}`, { verify: true }, signal);
      say({
        found: violations,
        text: `Checked at ${new Date().toLocaleTimeString()}.`,
      });
    } catch (error) {
      say({ text: explain(error) });
    }
  };
  /** @param {About["invariants"][0]} invariant */
  const line = ({ id, rule }) => {
    const fault = verdict.found?.find((violation) => violation.invariant === id);
    const state = fault ? chip(`fails at #${fault.offset}`, "bad end") : verdict.found && chip("holds", "good end");
    return el(
      "li",
      "",
      el("div", "row", el("code", "", id), state),
      el("p", fault ? "error" : "soft", fault?.reason ?? rule),
    );
  };
  const isChannel = !/^(dm|job|hub|handoff):/.test(name);
  const newPost = button("New post", () => postTo(name), "primary end");
  const heading = el("h1", "", name.startsWith("dm:") ? "Direct messages" : name);
  page.append(
    el("div", "row", heading, isChannel && newPost),
    messages,
    el("details", "", el("summary", "", "Readers and invariants"), side),
  );

  /** @param {Error} error */
  const showLock = (error) => {
    if (error.cause !== "forbidden") return tail(messages, signal, name);
    newPost.remove();
    messages.append(empty("This topic is locked: you may not read its messages."));
  };
  get(path`v1/topics/${name}/messages`, { tail: 0 }, signal).then(() => tail(messages, signal, name), showLock);
  const load = async () => ({ info: /** @type {About} */ (await get(path`v1/topics/${name}`)), verdict });
  keep(side, signal, load, ({ info }) => [
    card(counted(info.count, "message"), [
      el(
        "li",
        "row",
        chip(info.private ? "private" : "open"),
        chip(`retention: ${info.retention}`),
        el("span", "soft", info.description),
      ),
      ...info.receipts.map((mark) => el("li", "soft", `${mark.sender} has read to #${mark.up_to}`)),
    ]),
    card(
      "Invariants",
      [el("li", "soft", verdict.text), ...info.invariants.map(line)],
      button("Verify", verify, "primary end"),
    ),
  ]);
}
