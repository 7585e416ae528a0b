// @ts-check
// What an agent's session waits for, with the buttons that answer it.

import { compose } from "./composer.js";
import { button, complain, el, settle, toast } from "./dom.js";
import { path, post, refresh } from "./hub.js";

/** @typedef {{agent: string, kind: string, request: string, title: string, details: string, answerable: boolean}} Dialog */

/** What is asked is shown exactly as it is. @type {(dialog: Dialog) => HTMLElement[]} */
export function dialog({ agent, kind, request, title, details, answerable }) {
  const asked = () => el("pre", "asked", el("strong", "", title), details !== title && details && `\n\n${details}`);
  if (!answerable) return [asked(), el("p", "soft", "This can be dealt with only in the agent's own window.")];

  const route = path`console/agents/${agent}/dialogs/${request}`;
  /** @param {boolean} allow */
  const give = (allow) =>
    post(route, { query: { allow } })
      .then(() => toast(`${allow ? "Approved" : "Denied"}: ${title}`), complain)
      .finally(refresh);
  const answer = () =>
    compose(
      `Answer ${agent}: ${title}`,
      (body) => post(route, { body }).then(() => `${agent} has its answer`),
      asked(),
    );

  const buttons = el(
    "div",
    "row actions",
    kind === "question" ? button("Answer", answer, "primary") : button("Approve", () => give(true), "primary"),
    button("Deny", () => give(false)),
  );
  return [asked(), settle(buttons)];
}
