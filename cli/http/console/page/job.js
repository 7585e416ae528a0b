// @ts-check
// Where a job stands, and what this person can do about it.

import { action, once, progress } from "./actions.js";
import { compose } from "./composer.js";
import { el } from "./dom.js";
import { actsFor, agentAt, allAgents, hostOf, takes } from "./fleet.js";
import { get, path, post, self } from "./hub.js";
import { address, button, chip, when } from "./parts.js";
import { newJob } from "./start.js";
import { asked, written } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{id: string, name: string, kind: string}} Option
 * @typedef {{id: string, title: string, details: string, options: Option[], approvers: string[], expires: number}} Approval
 * @typedef {object} Job
 * @property {string} id
 * @property {string} state
 * @property {string} task
 * @property {string} requester
 * @property {string} target
 * @property {string | null} owner
 * @property {number} created
 * @property {number} updated
 * @property {{summary: string, blockers: string[]} | null} report
 * @property {string | null} request
 * @property {Approval} [approval]
 * @property {{commit: string, branch: string | null, has_changes: boolean} | null} base
 * @property {{commit: string, file_count: number, omitted: string[]} | null} changes
 * @property {string[]} after
 * @property {string[]} waits_for
 * @property {{input_tokens: number | null, output_tokens: number | null, cost_usd: number | null}} usage
 * @property {number | null} away_since
 * @property {number | null} paused_until
 */

/** Each state with its heading and its tone, in the order of the list of jobs. */
export const STATES = [
  ["input-required", "Waiting for an answer", "warn"],
  ["working", "Working", "good"],
  ["submitted", "Not yet accepted", ""],
  ["failed", "Failed", "bad"],
  ["rejected", "Rejected", "bad"],
  ["completed", "Completed", "good"],
  ["canceled", "Canceled", ""],
];

/** @param {Job} job */
export function stateChip(job) {
  const [, label, tone] = STATES.find(([state]) => state === job.state) ?? [];
  return chip(label ?? job.state, tone);
}

/** @type {(job: Job) => boolean} */
export const isActive = ({ state }) => ["input-required", "working", "submitted"].includes(state);

/** @type {(job: Job) => string} */
export const sides = (job) => `${job.requester} → ${job.owner ?? job.target}`;

/** What the job's actions are locked by. @type {(job: Job) => string} */
export const thingOf = (job) => `job ${job.id}`;

/** The job's request or report, with the buttons that answer it and any others.
 * @type {(job: Job, ...buttons: Child[]) => Child} */
export function situation(job, ...buttons) {
  const { approval, report, state, away_since: away, paused_until: paused } = job;
  const blockers = report?.blockers.map((blocker) => blocker.replace(/^CLARIFICATION_NEEDED:\s*/i, "")) ?? [];
  const asks = state === "input-required" && !approval;
  const mayAnswer = actsFor(job.requester) || (!!job.owner && actsFor(job.owner));

  return [
    approval ? request(job, approval) : report && [written(report.summary), blockers.map(written)],
    !!away && el("p", "warning", `${job.owner} has been offline since ${when(away)}.`),
    !!paused && el("p", "warning", `It waits at a usage limit until ${when(paused)}.`),
    isActive(job) && job.waits_for.length > 0 && el("p", "soft", `It starts after ${job.waits_for.join(", ")}.`),
    asks && !mayAnswer && el("p", "soft", `Only ${job.requester}, or the person on either side, can answer.`),
    el(
      "div",
      "row actions",
      asks && mayAnswer && button("Answer", () => answer(job, blockers.join("\n")), "primary"),
      ["failed", "rejected"].includes(state) && retry(job),
      buttons,
      progress(thingOf(job)),
    ),
  ];
}

/** @type {(job: Job, approval: Approval) => Child} */
function request(job, { id, title, details, options, approvers, expires }) {
  const route = path`console/jobs/${job.id}/approvals/${id}`;
  /** @type {(label: string, allow: boolean, option?: string, className?: string) => Child} */
  const choice = (label, allow, option, className) => {
    const give = () =>
      post(route, { query: { allow, option } }).then(() => `${allow ? "Approved" : "Denied"}: ${title}`);
    return action(route, label, give, className);
  };

  const usual = options.find((option) => option.kind === "allow_once");
  const others = options.filter((option) => option !== usual && option.kind !== "reject_once");
  const buttons = el(
    "div",
    "row actions",
    usual && choice("Approve", true, usual.id, "primary"),
    choice("Deny", false),
    others.map(({ id, name, kind }) =>
      el("span", { key: id }, choice(labelOf(name, kind), kind.startsWith("allow"), id, "quiet"))
    ),
    progress(route),
  );
  return [
    asked(title, details),
    approvers.includes(self.address) ? buttons : el("p", "", `Only ${approvers.join(" or ")} can answer.`),
    el("p", "soft", `With no answer, it is denied at ${when(expires)}.`),
  ];
}

/** The agent's own words for an option, after what it really does. @type {(name: string, kind: string) => string} */
const labelOf = (name, kind) =>
  `${kind.startsWith("allow") ? "Allow" : "Deny"} ${kind.endsWith("always") ? "always" : "once"}: ${name}`;

/** The buttons that only a job's own page has. @param {Job} job */
export function controls(job) {
  const isMine = actsFor(job.requester);
  const takesMore = job.state !== "input-required" && takes(agentAt(job.owner), "follow-up");
  const cancel = async () => {
    if (confirm("Cancel this job?")) await post(path`v1/jobs/${job.id}/cancel`);
  };
  return [
    isMine && takesMore && button("Follow up", () => followUp(job)),
    isMine && (isActive(job) || job.state === "completed") && button("Next job", () => newJob({ after: job.id })),
    ["completed", "canceled"].includes(job.state) && retry(job),
    isMine && isActive(job) && action(thingOf(job), "Cancel job", cancel),
  ];
}

/** @type {(job: Job) => string} */
function readers({ requester, owner }) {
  const isInItsName = requester !== self.address && hostOf(requester) === self.address;
  return `${owner} and ${requester} will read this.${isInItsName ? ` It goes in the name of ${requester}.` : ""}`;
}

/** @param {Job} job */
function followUp(job) {
  compose({
    thing: `follow up ${job.id}`,
    title: `Follow up on job ${job.id}`,
    readers: readers(job),
    send: ({ text, key }) =>
      post(path`v1/jobs/${job.id}/send`, { body: text, key }).then(() => "The follow-up is delivered"),
  });
}

/** @type {(job: Job, question: string) => void} */
function answer(job, question) {
  compose({
    thing: `answer ${job.id} ${job.request}`,
    title: `Answer job ${job.id}`,
    readers: readers(job),
    quote: written(question),
    send: ({ text }) =>
      post(path`v1/jobs/${job.id}/respond`, { query: { request: job.request }, body: text })
        .then(() => `Job ${job.id} has its answer`, async (error) => {
          // An earlier try may have got through.
          const now = await get(path`v1/jobs/${job.id}`, { peek: true }).catch(() => null);
          if (!now || now.job.request) throw error;
          throw new Error("This question is no longer open. The job's conversation shows whether your answer arrived.");
        }),
  });
}

/** @param {Job} job */
function retry(job) {
  const start = async () => {
    /** @type {{job: Job}} */
    const started = await once(`retry ${job.id}`, (key) => post(path`console/jobs/${job.id}/retry`, { key }));
    location.hash = address("jobs", started.job.id);
  };
  return mayRetry(job) && action(thingOf(job), "Retry", start);
}

/** Only a worker itself knows whom it serves, so a job goes to one again only in its requester's name.
 * @param {Job} job */
function mayRetry({ requester, target, task }) {
  if (task === "(redacted)") return false;
  if (requester === self.address || hostOf(requester) === self.address) return true;

  const tagged = allAgents().filter((agent) => agent.tags.some((tag) => `tag:${tag}` === target));
  return actsFor(requester) && [agentAt(target), ...tagged].every((agent) => agent?.kind !== "worker");
}
