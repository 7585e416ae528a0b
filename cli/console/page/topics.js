// @ts-check
// The list of topics, and one topic with its invariants.

import { button, card, chip, counted, el, empty, explain, field, link } from "./dom.js";
import { get, keep, path, refresh } from "./hub.js";
import { tail } from "./tail.js";

/**
 * @typedef {{name: string, description: string, count: number, first_offset: number, private: boolean, retention: string}} Topic
 * @typedef {Topic & {receipts: {sender: string, up_to: number}[], invariants: {id: string, rule: string}[]}} About
 * @typedef {{invariant: string, offset: number, reason: string}} Violation
 */

const LISTED = 100;

/** @type {import("./hub.js").View} */
export function topics(page, signal, name) {
  if (name) return topic(page, signal, name);
  const filter = field("Filter", "search");
  filter.oninput = refresh;
  const load = async () => {
    /** @type {{topics: Topic[]}} */
    const { topics } = await get("v1/topics");
    // `doctor` tests the connection with a topic between an agent and itself, which is left out.
    const all = topics.filter(({ name }) => !/^dm:(\w+):\1$/.test(name));
    return all.filter(({ name, description }) =>
      `${name} ${description}`.toLowerCase().includes(filter.value.toLowerCase())
    );
  };
  page.append(el("div", "row", el("h1", "", "Topics"), el("span", "end", filter)));
  keep(page, signal, load, (found) => {
    if (!found.length) return [empty("No topic that you may see fits. Make one with:", "termlink channel create NAME")];
    const kind = (/** @type {Topic} */ { name }) =>
      name.startsWith("dm:") ? 1 : /^(job|handoff|hub):/.test(name) ? 2 : 0;
    return ["Channels", "Direct", "Jobs, notes and audit"].map((title, wanted) => {
      const own = found.filter((topic) => kind(topic) === wanted);
      const rest = own.length > LISTED && el("li", "soft", `${own.length - LISTED} more; narrow them with the filter.`);
      return own.length > 0 && card(title, [...own.slice(0, LISTED).map(row), rest]);
    });
  });
}

/** @param {Topic} topic */
function row({ name, description, count, retention, private: closed }) {
  const direct = name.startsWith("dm:");
  return el(
    "li",
    "row",
    link(direct ? description : name, "topics", name),
    !direct && closed && chip("private"),
    retention !== "forever" && chip(retention),
    !direct && el("span", "soft", description),
    el("span", "soft end", counted(count, "message")),
  );
}

/** @type {import("./hub.js").View} */
function topic(page, signal, name) {
  const [messages, side] = [el("div", "stack"), el("aside", "stack")];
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
  page.append(el("h1", "", name.startsWith("dm:") ? "Direct messages" : name), el("div", "split", messages, side));
  tail(messages, signal, name);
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
