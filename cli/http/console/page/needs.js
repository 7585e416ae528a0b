// @ts-check
// What waits for the person, newest first, each answerable in place.

import { dialog } from "./dialog.js";
import { button, chip, complain, el, empty, link, when } from "./dom.js";
import { get, keep, path, post, refresh } from "./hub.js";
import { situation } from "./job.js";
import { show } from "./message.js";

/**
 * @typedef {{kind: string, ts: number, job?: import("./job.js").Job, message?: import("./hub.js").Message,
 *   dialog?: import("./dialog.js").Dialog}} Need
 * @typedef {{items: Need[], more: boolean, active_jobs: number}} Needs
 */

/** @type {Record<string, [string, string]>} */
const LABELS = {
  approval: ["Approval", "warn"],
  question: ["Question", "warn"],
  error: ["Error", "bad"],
  limit: ["Usage limit", "bad"],
  failure: ["Failed", "bad"],
};

/** @type {() => Promise<Needs>} */
export const loadNeeds = () => get("console/needs");

/** @type {import("./hub.js").View} */
export function needs(page, signal) {
  page.append(el("h1", "", "Needs you"));
  keep(page, signal, loadNeeds, ({ items, more }) => [
    !items.length && empty("Nothing needs you. Approvals, questions, failures and your mail show here."),
    items.length > 0 && el("ol", "needs", ...items.map(row)),
    more && el("p", "soft", "There is more mail. It shows as you deal with this."),
  ]);
}

/** @param {Need} need */
function row({ kind, ts, job, message, dialog: open }) {
  if (open) {
    const head = el(
      "div",
      "row",
      chip(...LABELS[kind]),
      el("strong", "", open.agent),
      el("span", "soft end", when(ts)),
    );
    return el("li", `stack tight ${kind}`, head, ...dialog(open));
  }
  if (message) {
    const markRead = () => post(path`v1/messages/${message.id}/read`).then(refresh, complain);
    return show(message, true, el("div", "", button("Mark as read", markRead)));
  }
  if (!job) return null;

  const dismiss = () => post(path`console/jobs/${job.id}/dismiss`).then(refresh, complain);
  const head = el(
    "div",
    "row",
    chip(...LABELS[kind]),
    el("strong", "", job.owner ?? job.target),
    link(`job ${job.id}`, "jobs", job.id, "soft"),
    el("span", "soft end", when(ts)),
  );
  return el(
    "li",
    `stack tight ${kind}`,
    head,
    el("p", "soft", `${job.requester} asked: ${job.task}`),
    situation(job, kind === "failure" && button("Dismiss", dismiss)),
  );
}
