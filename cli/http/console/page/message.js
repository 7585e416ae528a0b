// @ts-check
// One message, as every view shows it.

import { action } from "./actions.js";
import { contact, reply } from "./composer.js";
import { el, redraw } from "./dom.js";
import { agentAt, takes } from "./fleet.js";
import { get, path, post, self } from "./hub.js";
import { markdown } from "./markdown.js";
import { button, chip, complain, counted, item, link, when } from "./parts.js";
import { written } from "./text.js";

/** @typedef {import("./hub.js").Message} Message */
/** @typedef {import("./dom.js").Child} Child */

const PREVIEWED = /\.(png|jpe?g|gif|webp)$/i;
const LARGEST_PREVIEW = 10 << 20;
/** The marks of a text that formatting would change. */
const MARKDOWN = /^(#+|[-*]|\d+\.) |^\||\*\*|`|\]\(/m;

/** What the reader has opened of each message, by its hash.
 * @type {Map<string, {whole?: string, formatted?: Child, paths?: string[]}>} */
const opened = new Map();

/** @type {(message: Message, news: NonNullable<ReturnType<typeof opened.get>>) => void} */
function note({ hash }, news) {
  opened.set(hash, { ...opened.get(hash), ...news });
  redraw();
}

/**
 * @param {Message} message
 * @param {boolean | string} place whether to say which topic it is in, or the recipient to name for that
 * @param {{below?: Child, buttons?: Child, className?: string}} [extras]
 */
export function show(message, place, { below, buttons, className = "" } = {}) {
  const { id, hash, offset, ts, sender, msg_type: type, metadata } = message;
  const thread = metadata._thread?.replace(/^T-EXT\.(\d+)$/, "#$1").replace(/^T-EXT\./, "");
  const answered = metadata.in_reply_to;
  const head = el(
    "div",
    "row byline",
    el("strong", "", sender),
    place && placeOf(message, place),
    thread && link(thread, "thread", thread, "chip"),
    !["note", "chat"].includes(type) && chip(type),
    answered && link(`re #${answered}`, "message", id.replace(/\d+$/, () => answered), "soft"),
    el("span", "row end", link(`#${offset} · ${when(ts)}`, "message", id, "soft"), format(message), answer(message)),
  );
  const actions = buttons && el("div", "row actions", buttons);
  return item(`${id} ${hash}`, `stack tight ${className}`, head, body(message), files(message), below, actions);
}

/** Takes the text out of those `messages` that one of `news` redacts.
 * @type {(messages: Message[], news: Message[]) => void} */
export function applyRedactions(messages, news) {
  for (const { topic, metadata } of news.filter((message) => message.msg_type === "redaction")) {
    const gone = messages.find((message) => message.topic === topic && String(message.offset) === metadata.redacts);
    if (gone) Object.assign(gone, { payload: undefined, attachments: undefined, cut: false, redacted: true });
  }
}

/** @type {(message: Message, recipient: true | string) => Child} */
function placeOf({ id, topic }, recipient) {
  if (topic.startsWith("job:")) return link(topic.replace(":", " "), "jobs", topic.slice("job:".length), "soft");
  if (topic.startsWith("handoff:")) return link("handoff note", "message", id, "soft");
  if (!topic.startsWith("dm:")) return link(topic, "topics", topic, "soft");
  return link(recipient === true ? "direct" : `→ ${recipient}`, "topics", topic, "soft");
}

/** @param {Message} message */
async function wholeText(message) {
  const whole = message.cut ? (await get(path`v1/messages/${message.id}`)).message.payload : message.payload;
  note(message, { whole });
  return whole ?? "";
}

/** @param {Message} message */
function body(message) {
  const { hash, msg_type: type, payload, redacted, cut } = message;
  if (typeof payload !== "string") return el("p", "soft", redacted ? "Redacted." : "Bytes that are not text.");

  const { whole, formatted } = opened.get(hash) ?? {};
  const text = whole ?? payload;
  return [
    type.endsWith(".request") ? el("pre", "asked", text) : formatted ?? written(text),
    cut && !whole && el("div", "", button("Show all", () => wholeText(message).catch(complain))),
  ];
}

/** @param {Message} message */
function format(message) {
  if (message.msg_type.endsWith(".request") || !MARKDOWN.test(message.payload ?? "")) return null;
  if (opened.get(message.hash)?.formatted) {
    return button("As written", () => note(message, { formatted: undefined }), "quiet");
  }
  const press = () => wholeText(message).then(markdown).then((formatted) => note(message, { formatted }), complain);
  return button("Format", press, "quiet");
}

/** @param {Message} message */
function files(message) {
  const { id, hash, attachments } = message;
  if (!attachments) return null;
  /** @type {(index: number) => string} */
  const address = (index) => path`v1/messages/${id}/files/${String(index)}`;

  const images = attachments.map(({ name, size }, index) =>
    PREVIEWED.test(name) && size <= LARGEST_PREVIEW &&
    el("img", { loading: "lazy", src: address(index), alt: name, className: "preview" })
  );
  const downloads = attachments.map(({ name, size }, index) =>
    el("a", { href: address(index), download: name, className: "chip" }, `${name} · ${counted(size, "byte")}`)
  );
  const fetch = async () => {
    /** @type {{attachments: {name: string, path: string | null, error?: {message: string}}[]}} */
    const fetched = await post(path`console/messages/${id}/files`);
    note(message, { paths: fetched.attachments.map(({ name, path, error }) => path ?? `${name}: ${error?.message}`) });
  };

  const paths = opened.get(hash)?.paths?.map((path) => el("code", "soft", path));
  return [images, el("div", "row", downloads, paths ?? action(`files ${id}`, "Fetch to this host", fetch, "quiet"))];
}

/** @param {Message} message */
function answer(message) {
  const { topic, sender, sender_id: from, metadata } = message;
  if (from === self.id || /^(job|hub|handoff|dialogs):/.test(topic)) return null;
  if (!topic.startsWith("dm:")) return button("Reply", () => reply(message), "quiet");

  if (agentAt(sender) && !takes(agentAt(sender), "contact")) return null;
  // The user reads their agents' direct topics, but writes only in those of their hosts.
  return [self.id, ...self.owned].some((host) => host !== from && topic.includes(host))
    ? button("Reply", () => reply(message), "quiet")
    : button("Contact", () => contact(from, sender, { thread: metadata._thread }), "quiet");
}

/** @param {Message} message */
export const markRead = ({ id }) =>
  action(`message ${id}`, "Mark as read", async () => void await post(path`v1/messages/${id}/read`));
