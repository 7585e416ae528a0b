// @ts-check
// What an agent's session waits for, with the buttons that answer it.

import { action, progress } from "./actions.js";
import { compose } from "./composer.js";
import { el } from "./dom.js";
import { path, post } from "./hub.js";
import { button } from "./parts.js";
import { asked } from "./text.js";

/** @typedef {{agent: string, kind: string, request: string, title: string, details: string, answerable: boolean}} Dialog */

/** @type {(dialog: Dialog) => import("./dom.js").Child} */
export function dialog({ agent, kind, request, title, details, answerable }) {
  const quote = asked(title, details);
  if (!answerable) return [quote, el("p", "soft", "This can be dealt with only in the agent's own window.")];

  const route = path`console/agents/${agent}/dialogs/${request}`;
  /** @param {boolean} allow */
  const give = (allow) => post(route, { query: { allow } }).then(() => `${allow ? "Approved" : "Denied"}: ${title}`);
  const answer = () =>
    compose({
      thing: route,
      title: `Answer ${agent}`,
      readers: `This is private, for ${agent}.`,
      quote,
      send: ({ text }) => post(route, { body: text }).then(() => `${agent} has its answer`),
    });

  const yes = kind === "question"
    ? button("Answer", answer, "primary")
    : action(route, "Approve", () => give(true), "primary");
  return [quote, el("div", "row actions", yes, action(route, "Deny", () => give(false)), progress(route))];
}
