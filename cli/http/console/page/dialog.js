// @ts-check
// What an agent's session waits for, with the buttons that answer it.

import { action, progress } from "./actions.js";
import { compose } from "./composer.js";
import { el } from "./dom.js";
import { path, post, Refusal } from "./hub.js";
import { button } from "./parts.js";
import { asked } from "./text.js";

/** @typedef {{agent: string, kind: string, request: string, title: string, details: string, answerable: boolean}} Dialog */

/** @type {(dialog: Dialog) => import("./dom.js").Child} */
export function dialog({ agent, kind, request, title, details, answerable }) {
  const quote = asked(title, details);
  if (!answerable) return [quote, el("p", "soft", "This can be dealt with only in the agent's own window.")];

  const route = path`console/agents/${agent}/dialogs/${request}`;
  /** @param {Parameters<typeof post>[1]} content */
  const send = (content) =>
    post(route, content).catch((error) => {
      if (!(error instanceof Refusal && error.code === "outcome_unknown")) throw error;
      throw new Error(`${agent} has not confirmed your answer, and may be asleep. It may still take effect.`);
    });
  /** @param {boolean} allow */
  const give = (allow) => send({ query: { allow } }).then(() => `${allow ? "Approved" : "Denied"}: ${title}`);
  const answer = () =>
    compose({
      thing: route,
      title: `Answer ${agent}`,
      readers: `This is private, for ${agent}.`,
      quote,
      send: ({ text }) => send({ body: text }).then(() => `${agent} has its answer`),
    });

  const yes = kind === "question"
    ? button("Answer", answer, "primary")
    : action(route, "Approve", () => give(true), "primary");
  const no = action(route, kind === "question" ? "Decline" : "Deny", () => give(false));
  return [quote, el("div", "row actions", yes, no, progress(route, agent))];
}
