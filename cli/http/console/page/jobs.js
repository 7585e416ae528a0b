// @ts-check
// Jobs by state, with those that wait for an answer first.

import { card, chip, el, empty, link, when } from "./dom.js";
import { get, keep } from "./hub.js";
import { jobPage, situation, STATES } from "./job.js";

/** @typedef {import("./job.js").Job} Job */

/** @type {import("./hub.js").View} */
export function jobs(page, signal, id) {
  if (id) return jobPage(page, signal, id);

  page.append(el("h1", "", "Jobs"));
  keep(page, signal, () => get("v1/jobs"), (/** @type {{jobs: Job[]}} */ { jobs }) => {
    if (!jobs.length) {
      return [empty("You and your agents have no jobs. Delegate one with:", "termlink job start NAME --task TEXT")];
    }
    return STATES.map(([state, title, tone]) => {
      const own = jobs.filter((job) => job.state === state);
      const section = card(title, own.map(row), chip(String(own.length), tone));
      section.classList.toggle("asks", state === "input-required");
      return own.length > 0 && section;
    });
  });
}

/** @param {Job} job */
function row(job) {
  const head = el(
    "div",
    "row",
    el("strong", "", `${job.requester} → ${job.owner ?? job.target}`),
    link(job.id, "jobs", job.id, "chip"),
    el("span", "soft end", when(job.updated)),
  );
  return el("li", "stack tight", head, el("p", "", job.task), situation(job));
}
