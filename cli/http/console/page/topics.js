// @ts-check
// The list of topics, one topic with its invariants, and one message in its topic.

import { action } from "./actions.js";
import { postTo } from "./composer.js";
import { el } from "./dom.js";
import { Extent, get, Live, path, refresh, Refusal } from "./hub.js";
import { markRead } from "./message.js";
import { waiting } from "./needs.js";
import { button, card, chip, counted, empty, field, heading, item, link, soft, valueOf } from "./parts.js";
import { notePage } from "./repositories.js";
import { Tail } from "./tail.js";

/**
 * @typedef {{name: string, description: string, count: number, private: boolean, retention: string, locked?: boolean}} Topic
 * @typedef {Topic & {receipts: {sender: string, up_to: number}[], invariants: {id: string, rule: string}[]}} About
 * @typedef {{invariant: string, offset: number, reason: string}} Violation
 * @typedef {import("./hub.js").Message} Message
 * @typedef {import("./dom.js").Child} Child
 */

/** @type {import("./hub.js").View} */
export function topics(signal, name) {
  if (name) return topicPage(signal, name);

  const [typed, extent] = [{ filter: "" }, new Extent()];
  const oninput = (/** @type {Event} */ event) => (typed.filter = valueOf(event), refresh());
  /** @type {Live<{topics: Topic[], more: number}>} */
  const live = new Live(signal, () => get("console/topics", { ...typed, count: extent.count }));
  return () => [
    heading("Topics", field("Filter", typed, "filter", { type: "search", className: "end", oninput })),
    live.show(({ topics, more }) => [
      !topics.length && empty("No topic that you may see fits. Make one with:", "termlink channel create NAME"),
      [...Map.groupBy(topics, ({ name }) => name.startsWith("dm:") ? "Direct" : "Channels")]
        .map(([title, own]) => card(title, own.map(row))),
      more > 0 && extent.button("More topics"),
    ]),
  ];
}

/** @param {Topic} topic */
function row({ name, description, count, retention, private: closed, locked }) {
  const direct = name.startsWith("dm:");
  return item(
    name,
    "row",
    link(direct && description || name, "topics", name),
    locked ? chip("locked", "bad") : !direct && closed && chip("private"),
    retention !== "forever" && chip(retention),
    !direct && soft(description),
    soft(counted(count, "message"), "end"),
  );
}

/** The page that every link to a message leads to. @type {import("./hub.js").View} */
export function oneMessage(signal, id) {
  const found = new AbortController();
  const live = new Live(AbortSignal.any([signal, found.signal]), async () => {
    /** @type {{message: Message}} */
    const { message } = await get(path`v1/messages/${id}`, {}, signal);
    found.abort();
    return message.topic.startsWith("handoff:") ? notePage(signal, id) : topicPage(signal, message.topic, message);
  });
  return () => [!live.data && heading("Message"), live.show((draw) => draw())];
}

/** @type {(signal: AbortSignal, name: string, marked?: Message) => () => Child} */
function topicPage(signal, name, marked) {
  /** @type {Tail | undefined} */
  let tail;
  const readable = new Live(signal, async () => {
    if (!tail) await get(path`v1/topics/${name}/messages`, { tail: 0 }, signal);
    return tail ??= new Tail(signal, name, marked?.offset);
  });
  const about = aboutTopic(signal, name);
  const isChannel = !/^(dm|job|hub|handoff|dialogs):/.test(name);

  return () => {
    const isLocked = readable.error instanceof Refusal && readable.error.code === "forbidden";
    const isUnread = !!marked && !!waiting.data?.items.some(({ message }) => message?.id === marked.id);
    return [
      heading(
        name.startsWith("dm:") ? "Direct messages" : name,
        name.startsWith("job:") && link("The job's page", "jobs", name.slice("job:".length)),
        el(
          "span",
          "row end",
          isUnread && markRead(marked),
          isChannel && tail && button("New post", () => postTo(name), "primary"),
        ),
      ),
      isLocked ? empty("This topic is locked: you may not read its messages.") : readable.show((tail) => tail.draw()),
      (tail || isLocked) && el("details", "", el("summary", "", "Readers and invariants"), el("div", "stack", about())),
    ];
  };
}

/** @type {import("./hub.js").View} */
function aboutTopic(signal, name) {
  /** @type {Live<About>} */
  const live = new Live(signal, () => get(path`v1/topics/${name}`));
  /** @type {Violation[] | undefined} */
  let violations;
  let verdict = "The hub enforces them on each post. Verify checks all that is stored.";
  const verify = async () => {
    violations = undefined;
    ({ violations } = await get(path`v1/topics/${name}`, { verify: true }, signal));
    verdict = `Checked at ${new Date().toLocaleTimeString()}.`;
  };

  /** @param {About["invariants"][0]} invariant */
  const line = ({ id, rule }) => {
    const fault = violations?.find((violation) => violation.invariant === id);
    const state = fault ? chip(`fails at #${fault.offset}`, "bad end") : violations && chip("holds", "good end");
    const text = el("p", fault ? "error" : "soft", fault?.reason ?? rule);
    return item(id, "", el("div", "row", el("code", "", id), state), text);
  };
  return () =>
    live.show((info) => [
      card(counted(info.count, "message"), [
        el(
          "li",
          "row",
          chip(info.private ? "private" : "open"),
          chip(`retention: ${info.retention}`),
          soft(info.description),
        ),
        info.receipts.map((mark) => item(mark.sender, "soft", `${mark.sender} has read to #${mark.up_to}`)),
      ]),
      card(
        "Invariants",
        [el("li", "soft", verdict), info.invariants.map(line)],
        action(`verify ${name}`, "Verify", verify),
      ),
    ]);
}
