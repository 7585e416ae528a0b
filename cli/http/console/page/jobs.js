// @ts-check
// Jobs by state, with those that wait for an answer first.

import { el } from "./dom.js";
import { Extent, get, Live } from "./hub.js";
import { sides, situation, STATES } from "./job.js";
import { button, card, chip, counted, empty, heading, item, link, soft, when } from "./parts.js";
import { cost, jobPage } from "./review.js";
import { newJob } from "./start.js";

/** @typedef {import("./job.js").Job} Job */

/** @type {import("./hub.js").View} */
export function jobs(signal, id) {
  if (id) return jobPage(signal, id);

  const extent = new Extent();
  /** @type {Live<{jobs: Job[], more: boolean}>} */
  const live = new Live(signal, () => get("console/jobs", { count: extent.count }));
  return () => [
    heading("Jobs", button("New job", () => newJob(), "primary end")),
    live.show(({ jobs, more }) => [
      !jobs.length && empty("You and your agents have no jobs."),
      STATES.map(([state, title, tone]) => {
        const own = jobs.filter((job) => job.state === state);
        return own.length > 0 && card(title, own.map(row), chip(String(own.length), tone));
      }),
      more && extent.button("Older jobs"),
    ]),
  ];
}

/** @param {Job} job */
function row(job) {
  const facts = el(
    "div",
    "row",
    soft(sides(job)),
    job.changes && chip(counted(job.changes.file_count, "file")),
    job.usage.cost_usd !== null && chip(cost(job.usage.cost_usd)),
    soft(`${job.id} · ${when(job.updated)}`, "end"),
  );
  return item(job.id, "stack tight", link(job.task, "jobs", job.id, "title"), facts, situation(job));
}
