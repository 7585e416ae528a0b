// @ts-check
// One message, as every view shows it.

import { contact, reply } from "./composer.js";
import { button, chip, complain, counted, el, link, when } from "./dom.js";
import { get, path, post, self } from "./hub.js";
import { markdown } from "./markdown.js";

/** @typedef {import("./hub.js").Message} Message */

const PREVIEWED = /\.(png|jpe?g|gif|webp)$/i;
const LARGEST_PREVIEW = 10 << 20;

/**
 * @param {Message} message
 * @param {boolean | string} place whether to say which topic it is in, or the recipient to name for that
 * @param {...import("./dom.js").Child} below
 */
export function show(message, place, ...below) {
  const { offset, ts, sender, msg_type: type, metadata } = message;
  const thread = metadata._thread?.replace(/^T-EXT\.(\d+)$/, "#$1").replace(/^T-EXT\./, "");
  const head = el(
    "div",
    "row",
    el("strong", "", sender),
    place && placeOf(message, place),
    thread && link(thread, "thread", thread, "chip"),
    !["note", "chat"].includes(type) && chip(type),
    metadata.in_reply_to && el("span", "soft", `re #${metadata.in_reply_to}`),
    el("span", "soft end", `#${offset} · ${when(ts)}`),
    answer(message),
  );
  return el("li", "stack tight", head, body(message), files(message), ...below);
}

/** @type {(message: Message, recipient: true | string) => HTMLElement} */
function placeOf({ topic }, recipient) {
  if (topic.startsWith("job:")) return link(topic.replace(":", " "), "jobs", topic.slice("job:".length), "soft");
  if (!topic.startsWith("dm:")) return link(topic, "topics", topic, "soft");
  return link(recipient === true ? "direct" : `→ ${recipient}`, "topics", topic, "soft");
}

/** @param {Message} message */
function body({ id, msg_type: type, payload, redacted, cut }) {
  if (payload === undefined) return el("p", "soft", redacted ? "Redacted." : "Bytes that are not text.");
  if (type === "job.approval.request") return el("pre", "asked", payload.trimEnd(), cut && "…");

  const text = markdown(payload);
  /** @param {{message: Message}} whole */
  const fill = (whole) => text.replaceWith(markdown(whole.message.payload ?? ""));
  if (cut) text.append("… ", button("Show all", () => get(path`v1/messages/${id}`).then(fill, complain), "quiet"));
  return text;
}

/** @param {Message} message */
function files({ id, attachments }) {
  if (!attachments) return null;
  /** @type {(index: number) => string} */
  const address = (index) => path`v1/messages/${id}/files/${String(index)}`;

  const images = attachments.map(({ name, size }, index) =>
    PREVIEWED.test(name) && size <= LARGEST_PREVIEW &&
    el("img", { src: address(index), alt: name, loading: "lazy", className: "preview" })
  );
  const downloads = attachments.map(({ name, size }, index) =>
    el("a", { href: address(index), download: name, className: "chip" }, `${name} · ${counted(size, "byte")}`)
  );

  /** @param {{attachments: {name: string, path: string | null, error?: {message: string}}[]}} fetched */
  const listPaths = (fetched) =>
    fetch.replaceWith(
      ...fetched.attachments.map(({ name, path, error }) => el("code", "soft", path ?? `${name}: ${error?.message}`)),
    );
  const fetch = button(
    "Fetch to this host",
    () => post(path`console/messages/${id}/files`).then(listPaths, complain),
    "quiet",
  );
  return el("div", "stack tight", ...images, el("div", "row", ...downloads, fetch));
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
