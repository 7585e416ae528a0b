// @ts-check
// The dialog in which the user writes. It closes by itself only once the hub has confirmed.

import { button, el, explain, field, form, toast } from "./dom.js";
import { path, post, refresh } from "./hub.js";

/** What was typed and not sent, by the dialog's title. @type {Map<string, string>} */
const drafts = new Map();

/**
 * @param {string} title
 * @param {(text: string, key: string) => Promise<string>} send gives what to tell the user
 * @param {...import("./dom.js").Child} above
 */
export function compose(title, send, ...above) {
  const text = el("textarea", {
    value: drafts.get(title) ?? "",
    rows: 6,
    required: true,
    autofocus: true,
    ariaLabel: "Message",
  });
  const [problem, submit] = [el("p", { className: "error", role: "alert" }), el("button", "primary", "Send")];
  // The same for each try of one draft, so that the hub stores it once.
  let key = crypto.randomUUID();
  const attempt = async () => {
    if (submit.disabled) return;
    [problem.textContent, submit.textContent, submit.disabled] = ["", "Waiting for the hub…", true];
    try {
      toast(await send(text.value, key));
      drafts.delete(title);
      dialog.close();
      refresh();
    } catch (error) {
      [problem.textContent, submit.textContent, submit.disabled] = [explain(error), "Send", false];
      if (!dialog.open) toast(explain(error));
    }
  };
  const keys = el("span", "soft", "Ctrl+Enter sends");
  const actions = el("div", "row", keys, button("Cancel", () => dialog.close(), "end"), submit);
  const sheet = form(attempt, "stack", el("h2", "", title), ...above, text, problem, actions);
  const dialog = el("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, sheet);
  sheet.oninput = () => (drafts.set(title, text.value), key = crypto.randomUUID());
  sheet.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) sheet.requestSubmit();
  };
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} target a fingerprint
 * @param {string} name
 * @param {{thread?: string, offline?: boolean}} [about]
 */
export function contact(target, name, { thread = "", offline = false } = {}) {
  const task = Object.assign(field("Task id"), { value: thread });
  compose(
    `Contact ${name}`,
    (body, key) => {
      const query = { thread: task.value.trim(), allow_offline: true };
      return deliver(path`v1/agents/${target}/messages`, { query, body, key }, name);
    },
    offline && el("p", "soft", "It is offline, and gets this when it returns."),
    task,
  );
}

/** @param {import("./hub.js").Message} message */
export function reply({ id, hash, sender, payload }) {
  compose(
    `Reply to ${sender}`,
    (body, key) => deliver(path`v1/messages/${id}/replies`, { query: { hash }, body, key }, sender),
    el("p", "text", payload),
  );
}

/** @type {(route: string, content: Parameters<typeof post>[1], to: string) => Promise<string>} */
async function deliver(route, content, to) {
  /** @type {{delivered: {offset: number}}} */
  const { delivered } = await post(route, content);
  return `Delivered to ${to} as #${delivered.offset}`;
}

/** @param {string} topic */
export function postTo(topic) {
  compose(`Post to ${topic}`, (body, key) => deliver(path`v1/topics/${topic}/messages`, { body, key }, topic));
}
