// @ts-check
// Writing: drafts, and the dialog that holds one. A draft is kept until the hub has confirmed it.

import { drawNow, el, find, patch, redraw } from "./dom.js";
import { path, post, refresh, self } from "./hub.js";
import { button, complain, explain, form, soft, toast, valueOf } from "./parts.js";
import { written } from "./text.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(draft: Draft) => Promise<string>} Send gives what to tell the user */

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** What is being written about one thing. It outlasts a reload, but not its tab. */
export class Draft {
  /** @type {Record<string, string>} */
  values = {};
  /** The same for each try of the same text, so that the hub stores it once. @type {string} */
  key = crypto.randomUUID();
  /** @type {File[]} */
  files = [];
  isPending = false;
  problem = "";

  /** @param {string} thing */
  static about(thing) {
    const draft = drafts.get(thing) ?? new Draft(`draft ${self.id} ${thing}`);
    drafts.set(thing, draft);
    return draft;
  }

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    Object.assign(this, JSON.parse(sessionStorage.getItem(name) ?? "{}"));
  }

  get text() {
    return this.values.text ?? "";
  }

  /** @param {string} field @param {string} value */
  set(field, value) {
    this.values[field] = value;
    this.key = crypto.randomUUID();
    redraw();
    sessionStorage.setItem(this.name, JSON.stringify({ values: this.values, key: this.key }));
  }

  /** The properties of an element that edits one field. @param {string} field */
  bind(field) {
    const oninput = (/** @type {Event} */ event) => this.set(field, valueOf(event));
    return { value: this.values[field] ?? "", readOnly: this.isPending, oninput };
  }

  /** Returns whether it has been sent. @param {Send} send */
  async submit(send) {
    if (this.isPending) return false;
    [this.isPending, this.problem] = [true, ""];
    try {
      toast(await send(this));
      [this.values, this.files, this.key] = [{}, [], crypto.randomUUID()];
      sessionStorage.removeItem(this.name);
    } catch (error) {
      this.problem = explain(error);
    }
    this.isPending = false;
    refresh();
    redraw();
    return !this.problem;
  }

  /** @param {string} label @param {string} [className] */
  button(label, className = "primary") {
    const state = this.isPending || undefined;
    return el("button", { className, "aria-disabled": state, "aria-busy": state }, label);
  }
}

/**
 * @typedef {object} Sheet
 * @property {string} thing what its draft belongs to
 * @property {string} title
 * @property {string} readers says who will read it
 * @property {Send} send
 * @property {Child} [quote] what it answers
 * @property {(draft: Draft) => Child} [fields]
 * @property {string} [label] of the text
 * @property {string} [verb] of the button
 */

/** @type {Sheet | undefined} */
let open;
const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));
dialog.onclose = () => {
  if (!dialog.open) open = undefined;
  redraw();
};

/** @param {Sheet} sheet */
export function compose(sheet) {
  open = sheet;
  drawNow();
  dialog.showModal();
  find("dialog textarea").focus();
}

export function drawDialog() {
  if (!open) return patch(dialog, []);
  const sheet = open;
  const draft = Draft.about(sheet.thing);
  const submit = async () => {
    const isSent = await draft.submit(sheet.send);
    if (isSent && open?.thing === sheet.thing) dialog.close();
    if (draft.problem && open?.thing !== sheet.thing) complain(`${sheet.title}: ${draft.problem}`);
  };

  patch(dialog, [form(
    submit,
    "stack",
    el("h2", { id: "dialog-title" }, sheet.title),
    sheet.quote && el("div", { className: "quote", tabIndex: 0 }, sheet.quote),
    labelled(sheet.label ?? "Message", el("textarea", { rows: 5, required: true, dir: "auto", ...draft.bind("text") })),
    sheet.fields?.(draft),
    el("p", "soft", sheet.readers),
    draft.problem && el("p", { className: "error", role: "alert" }, draft.problem),
    el(
      "div",
      "row",
      draft.isPending ? soft("Waiting for the hub…") : soft("Ctrl+Enter sends", "wide"),
      button("Close", () => dialog.close(), "end"),
      draft.button(sheet.verb ?? "Send"),
    ),
  )]);
}

/** @type {(label: string, control: import("./dom.js").Shape) => Child} */
export function labelled(label, control) {
  const id = `field-${label.replace(/\W+/g, "-")}`;
  const named = { ...control, properties: { ...control.properties, id } };
  return el("div", "stack tight", el("label", { htmlFor: id }, label), named);
}

/** Sends a private message. @type {(target: string, name: string) => Send} */
export const sendTo = (target, name) => ({ text, values, key }) => {
  const query = { thread: values.thread?.trim(), allow_offline: true };
  return deliver(path`v1/agents/${target}/messages`, { query, body: text, key }, name);
};

/**
 * @param {string} target a fingerprint
 * @param {string} name
 * @param {{thread?: string, offline?: boolean}} [about]
 */
export function contact(target, name, { thread = "", offline = false } = {}) {
  const thing = `contact ${target} ${thread}`;
  Draft.about(thing).values.thread ??= thread;
  compose({
    thing,
    title: `Contact ${name}`,
    readers: `This is private, for ${name}.${offline ? " It is offline, and gets this when it returns." : ""}`,
    fields: (draft) => labelled("Task id", el("input", draft.bind("thread"))),
    send: sendTo(target, name),
  });
}

/** @param {import("./hub.js").Message} message */
export function reply({ id, hash, topic, sender, payload }) {
  const isPrivate = topic.startsWith("dm:");
  compose({
    thing: `reply ${id} ${hash}`,
    title: `Reply to ${sender}`,
    readers: isPrivate ? `This is private, for ${sender}.` : readersOf(topic),
    quote: written(payload ?? ""),
    send: ({ text, key }) =>
      deliver(path`v1/messages/${id}/replies`, { query: { hash }, body: text, key }, isPrivate ? sender : topic),
  });
}

/** @param {string} topic */
export function postTo(topic) {
  compose({
    thing: `post ${topic}`,
    title: `Post to ${topic}`,
    readers: readersOf(topic),
    send: ({ text, key }) => deliver(path`v1/topics/${topic}/messages`, { body: text, key }, topic),
  });
}

/** @type {(topic: string) => string} */
const readersOf = (topic) => `Everyone who can read ${topic} will see this.`;

/** @type {(route: string, content: Parameters<typeof post>[1], to: string) => Promise<string>} */
async function deliver(route, content, to) {
  /** @type {{delivered: {offset: number}}} */
  const { delivered } = await post(route, content);
  return `Delivered to ${to} as #${delivered.offset}`;
}
