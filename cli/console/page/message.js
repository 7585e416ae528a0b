// @ts-check
// One message, as every view shows it.

import { contact, reply } from "./composer.js";
import { button, chip, complain, counted, el, link, visible, when } from "./dom.js";
import { get, path, post, self } from "./hub.js";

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
    placed && link(topic.startsWith("dm:") ? "direct" : topic, "topics", topic, "soft"),
    metadata.in_reply_to && el("span", "soft", `re #${metadata.in_reply_to}`),
    el("span", "soft end", `#${offset} · ${when(ts)}`),
    answer(message),
  );
  return el("li", "stack tight", head, body(message), files(message), ...below);
}

/** @param {Message} message */
function body({ id, payload, redacted, cut }) {
  if (payload === undefined) return el("p", "soft", redacted ? "Redacted." : "Bytes that are not text.");
  const start = payload.slice(0, 800).split("\n", 12).join("\n");
  const text = el("p", "text", start);
  /** @param {{message: Message}} whole */
  const fill = (whole) => text.replaceChildren(visible(whole.message.payload ?? ""));
  if (cut || start !== payload) {
    text.append(
      "… ",
      button("Show all", () => get(path`v1/messages/${id}`).then(fill, complain), "quiet"),
    );
  }
  return text;
}

/** @param {Message} message */
function files({ id, redacted, metadata }) {
  if (!metadata.attachments || redacted) return null;
  /** @type {{name: string, size: number}[]} */
  const all = JSON.parse(metadata.attachments);
  /** @param {{attachments: {name: string, path: string | null, error?: {message: string}}[]}} fetched */
  const list = (fetched) =>
    row.replaceChildren(
      ...fetched.attachments.map(({ name, path, error }) => el("code", "soft", path ?? `${name}: ${error?.message}`)),
    );
  const fetch = button(
    "Fetch to this host",
    () => post(path`console/messages/${id}/files`).then(list, complain),
    "quiet",
  );
  const row = el("div", "row", ...all.map(({ name, size }) => chip(`${name} · ${counted(size, "byte")}`)), fetch);
  return row;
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
