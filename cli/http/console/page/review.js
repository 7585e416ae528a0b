// @ts-check
// A job's page: where it stands, what it has changed and cost, its output and its conversation.

import { colouredLines, filesOf } from "./diff.js";
import { el, redraw } from "./dom.js";
import { agentAt } from "./fleet.js";
import { get, Live, path, Refusal } from "./hub.js";
import { controls, isActive, sides, situation, stateChip } from "./job.js";
import { show } from "./message.js";
import { card, counted, duration, explain, heading, item, link, soft } from "./parts.js";

/**
 * @typedef {import("./job.js").Job} Job
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{text: string, skipped: number}} Output
 */

/** How many changed lines are open at first. The files past that open with a tap. */
const OPEN_LINES = 400;

/** @type {import("./hub.js").View} */
export function jobPage(signal, id) {
  /** @type {Live<{job: Job, turns: import("./hub.js").Message[]}>} */
  const live = new Live(signal, () => get(path`v1/jobs/${id}`, { peek: true }));
  /** @type {Live<Output>} */
  const output = new Live(signal, () => get(path`console/jobs/${id}/output`));
  const chain = new Live(signal, () => neighbours(id));
  const changes = changesOf(id);

  return () => [
    heading(`Job ${id}`),
    live.show(({ job, turns }) => [
      summary(job),
      changes(job),
      !!chain.data?.length && card("Before and after", chain.data),
      printed(job, output),
      card("Conversation", turns.map((turn) => show(turn, false))),
    ]),
  ];
}

/** @type {(dollars: number) => string} */
export const cost = (dollars) => `$${dollars < 0.1 ? dollars : dollars.toFixed(2)}`;

/** @param {Job} job */
function summary(job) {
  const { base, usage: { input_tokens: read, output_tokens: wrote, cost_usd: dollars } } = job;
  const start = base && `${base.branch ? `${base.branch} at ` : ""}${base.commit.slice(0, 12)}`;
  /** @type {(name: string, value: string | false | null) => Child} */
  const fact = (name, value) => value && el("div", "", el("dt", "soft", name), el("dd", "", value));
  const facts = el(
    "dl",
    "facts",
    fact("Time", duration((isActive(job) ? Date.now() : job.updated) - job.created)),
    fact("Cost", dollars !== null && cost(dollars)),
    fact("Tokens", read !== null && `${read.toLocaleString()} in, ${wrote?.toLocaleString() ?? "unknown"} out`),
    fact("Base", start && `${start}${base?.has_changes ? ", with uncommitted changes" : ""}`),
  );
  const head = el("div", "row", stateChip(job), el("strong", "", sides(job)));
  const task = el("p", { className: "title", dir: "auto" }, job.task);
  return el("div", "card stack tight padded", head, task, situation(job, controls(job)), facts);
}

/** The rows of the jobs that this one waits for, and of those that wait for it. @param {string} id */
async function neighbours(id) {
  /** @type {(id: string) => Promise<Job>} */
  const load = async (id) => (await get(path`v1/jobs/${id}`, { peek: true })).job;
  /** @type {(place: string, job: Job) => Child} */
  const row = (place, job) => item(job.id, "row", soft(place), link(job.task, "jobs", job.id), stateChip(job));
  /** @type {(id: string) => Promise<Child>} */
  const earlier = (id) =>
    load(id).then((job) => row("Before", job), () => item(id, "row", soft("Before"), `${id}, which cannot be read`));

  const job = await load(id);
  /** @type {{jobs: Job[]}} */
  const later = await get(path`console/jobs/${job.id}/successors`);
  return [...await Promise.all(job.after.map(earlier)), ...later.jobs.map((job) => row("After", job))];
}

/** Draws a job's changes by file, and loads them anew when they are others. @type {(id: string) => (job: Job) => Child} */
function changesOf(id) {
  let commit = "";
  /** @type {Child} */
  let rows;

  const load = async (/** @type {string} */ wanted) => {
    [commit, rows] = [wanted, item("note", "soft", "Waiting for the hub…")];
    const again = el("button", { type: "button", onclick: () => (commit = "", redraw()) }, "Try again");
    const loaded = await get(path`v1/jobs/${id}/diff`).then(
      ({ patch }) => fileRows(patch),
      (error) => item("note", "row", el("span", "error", explain(error)), again),
    );
    if (commit === wanted) rows = loaded;
    redraw();
  };

  return ({ changes }) => {
    if (!changes) return null;
    if (changes.commit !== commit) load(changes.commit);
    const omitted = changes.omitted.map((name) => item(`omitted ${name}`, "warning", `Left out: ${name}`));
    const take = el("code", "soft end", `termlink job fetch ${id}`);
    return card("Changes", [omitted, rows], soft(counted(changes.file_count, "file")), take);
  };
}

/** @param {string} patch */
function fileRows(patch) {
  let room = OPEN_LINES;
  return filesOf(patch).map(({ name, text, added, removed }, index) => {
    const open = added + removed <= room;
    if (open) room -= added + removed;
    const counts = [el("span", "plus", `+${added}`), " ", el("span", "minus", `−${removed}`)];
    const head = el("summary", "", el("code", "", name), " ", counts);
    return item(`${index} ${name}`, "file", el("details", { open }, head, el("pre", "", colouredLines(text))));
  });
}

/** @type {(job: Job, output: Live<Output>) => Child} */
function printed(job, { data, error }) {
  /** @type {(...children: Child[]) => Child} */
  const section = (...children) =>
    el("section", { key: "output", className: "card" }, el("h2", "", "Output"), children);
  if (error instanceof Refusal && error.code === "not_found") return section(el("p", "soft", error.message));
  if (!data) return null;

  if (!data.text) {
    const why = isActive(job)
      ? "Nothing has come yet."
      : "There is none. Either it printed nothing, or the hub has since restarted or dropped it for newer jobs.";
    return agentAt(job.owner)?.kind === "worker" && section(el("p", "soft", why));
  }
  const properties = { tabIndex: 0, role: "log", "aria-live": "off", "aria-label": "Output", "data-follows": true };
  return section(
    data.skipped > 0 && el("p", "soft", `The first ${counted(data.skipped, "byte")} are not kept.`),
    el("pre", { className: "output scroller", ...properties }, data.text),
  );
}
