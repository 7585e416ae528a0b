// @ts-check
// Jobs by state, with those that wait for an answer first.

import { compose } from "./composer.js";
import { button, card, chip, el, empty, link, when } from "./dom.js";
import { get, keep, path, post, self } from "./hub.js";

/**
 * @typedef {{id: string, state: string, task: string, requester: string, target: string, owner: string | null,
 *   updated: number, report: {summary: string, blockers: string[]} | null}} Job
 */

const STATES = [
  ["input-required", "Open questions", "warn"],
  ["working", "Working", "good"],
  ["submitted", "Not yet accepted", ""],
  ["failed", "Failed", "bad"],
  ["rejected", "Rejected", "bad"],
  ["completed", "Completed", "good"],
  ["canceled", "Canceled", ""],
];

/** @type {import("./hub.js").View} */
export function jobs(page, signal) {
  page.append(el("h1", "", "Jobs"));
  keep(page, signal, () => get("v1/jobs"), (/** @type {{jobs: Job[]}} */ { jobs: all }) => {
    if (!all.length) {
      return [empty("You and your agents have no jobs. Delegate one with:", "termlink job start NAME --task TEXT")];
    }
    return STATES.map(([state, title, tone]) => {
      const own = all.filter((job) => job.state === state);
      const section = card(title, own.map(row), chip(String(own.length), tone));
      section.classList.toggle("asks", state === "input-required");
      return own.length > 0 && section;
    });
  });
}

/** @param {Job} job */
function row({ id, state, task, requester, target, owner, updated, report }) {
  const blockers = report?.blockers.map((blocker) => blocker.replace(/^CLARIFICATION_NEEDED:\s*/, "")) ?? [];
  const said = [report?.summary, ...blockers].filter(Boolean).join("\n");
  const mine = requester === self.address || (self.address.startsWith("@") && requester.endsWith(self.address));
  const title = requester === self.address ? "Answer" : `Answer as ${requester}`;
  /** @param {string} text */
  const send = (text) => post(path`v1/jobs/${id}/respond`, { body: text }).then(() => `Job ${id} has its answer`);
  return el(
    "li",
    "stack tight",
    el(
      "div",
      "row",
      el("strong", "", `${requester} → ${owner ?? target}`),
      link(id, "topics", `job:${id}`, "chip"),
      el("span", "soft end", when(updated)),
    ),
    el("p", "text", task),
    said && el("p", "soft", `${owner ?? "The hub"} reports:`),
    said && el("p", "text", said),
    state === "input-required" &&
      el(
        "div",
        "",
        mine
          ? button(title, () => compose(title, send, el("p", "text", said)), "primary")
          : `Only ${requester} can answer.`,
      ),
  );
}
