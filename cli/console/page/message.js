// @ts-check
// One message, as every view shows it.

import { contact, reply } from "./composer.js";
import { button, chip, el, explain, link, toast, when } from "./dom.js";
import { ask, self } from "./hub.js";

/** @typedef {import("./hub.js").Message} Message */

/** @type {(message: Message, placed: boolean, ...below: import("./dom.js").Child[]) => HTMLElement} */
export function show(message, placed, ...below) {
  const { topic, offset, ts, sender, msg_type: type, metadata } = message;
  const head = el(
    "div",
    "row",
    el("strong", "", sender),
    metadata._thread && link(metadata._thread, "thread", metadata._thread, "chip"),
    !["note", "chat"].includes(type) && chip(type),
    metadata.attachments && chip("has files"),
    placed && link(topic.startsWith("dm:") ? "direct" : topic, "topics", topic, "soft"),
    metadata.in_reply_to && el("span", "soft", `re #${metadata.in_reply_to}`),
    el("span", "soft end", `#${offset} · ${when(ts)}`),
    answer(message),
  );
  return el("li", "stack tight", head, body(message), ...below);
}

/** @param {Message} message */
function body({ id, payload, redacted, cut }) {
  if (payload === undefined) return el("p", "soft", redacted ? "Redacted." : "Bytes that are not text.");
  const text = el("p", "text", payload);
  /** @param {Message} whole */
  const fill = (whole) => text.replaceChildren(whole.payload ?? "");
  if (cut) {
    text.append(
      "… ",
      button("Show all", () => ask("message", { id }).then(fill, (error) => toast(explain(error))), "quiet"),
    );
  }
  return text;
}

/** @param {Message} message */
function answer(message) {
  const { topic, sender, sender_id: from, metadata } = message;
  if (from === self.id || /^(job|hub|handoff):/.test(topic)) return null;
  // The user reads their agents' direct topics, but cannot write there.
  return topic.startsWith("dm:") && !topic.includes(self.id)
    ? button("Contact", () => contact(from, sender, { thread: metadata._thread }), "quiet")
    : button("Reply", () => reply(message), "quiet");
}
