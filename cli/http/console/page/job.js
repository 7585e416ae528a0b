// @ts-check
// One job: where it stands, what the person can do about it, and its page.

import { compose } from "./composer.js";
import { button, card, chip, complain, el, settle, toast, when } from "./dom.js";
import { get, keep, path, post, refresh, self } from "./hub.js";
import { markdown } from "./markdown.js";
import { show } from "./message.js";

/**
 * @typedef {{id: string, name: string, kind: string}} Option
 * @typedef {{id: string, title: string, details: string, options: Option[], approvers: string[], expires: number}} Approval
 * @typedef {{id: string, state: string, task: string, requester: string, target: string, owner: string | null,
 *   created: number, updated: number, report: {summary: string, blockers: string[]} | null, request: string | null,
 *   approval?: Approval}} Job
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

/** @type {(job: Job) => boolean} */
const isActive = ({ state }) => ["input-required", "working", "submitted"].includes(state);

/** Whether the console can act as the job's requester. @type {(job: Job) => boolean} */
const isMine = ({ requester }) =>
  requester === self.address || (self.address.startsWith("@") && requester.endsWith(self.address));

/** @type {import("./hub.js").View} */
export function jobPage(page, signal, id) {
  const elapsed = el("span", "soft");
  const output = el("pre", { className: "output", tabIndex: 0, ariaLabel: "Output" });
  const top = el("div", "stack");
  const live = el("div", "");
  const bottom = el("div", "stack");
  page.append(el("h1", "", `Job ${id}`), top, live, bottom);

  const load = async () => {
    /** @type {{job: Job, turns: import("./hub.js").Message[]}} */
    const { job, turns } = await get(path`v1/jobs/${id}`, { peek: true });
    elapsed.textContent = duration((isActive(job) ? Date.now() : job.updated) - job.created);
    return { job, turns };
  };
  keep(top, signal, load, ({ job, turns }) => {
    bottom.replaceChildren(card("Conversation", turns.map((turn) => show(turn, false))));
    const [, label, tone] = STATES.find(([state]) => state === job.state) ?? [];
    const head = el(
      "div",
      "row",
      chip(label ?? job.state, tone),
      el("strong", "", `${job.requester} → ${job.owner ?? job.target}`),
      elapsed,
    );
    return [
      el("div", "card", el("div", "stack padded", head, el("p", "", job.task), situation(job, ...controls(job)))),
    ];
  });

  // A job with a redacted message has no output.
  const loadOutput = () => get(path`console/jobs/${id}/output`).then(({ text }) => text, () => "");
  keep(live, signal, loadOutput, (text) => {
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    const place = output.scrollTop;
    output.textContent = text;
    requestAnimationFrame(() => output.scrollTop = isAtEnd ? output.scrollHeight : place);
    return [text && el("section", "card", el("h2", "", "Output"), output)];
  });
}

/**
 * The job's request or report, with the buttons that answer it and any others.
 * @type {(job: Job, ...buttons: import("./dom.js").Child[]) => HTMLElement}
 */
export function situation(job, ...buttons) {
  const { approval, report, state } = job;
  const blockers = report?.blockers.map((blocker) => blocker.replace(/^CLARIFICATION_NEEDED:\s*/i, "")) ?? [];
  const asks = state === "input-required" && !approval;
  const hasFailed = ["failed", "rejected"].includes(state);

  const said = approval
    ? request(job, approval)
    : report && [markdown(report.summary), ...blockers.map((it) => el("p", "text", it))];
  const actions = el(
    "div",
    "row actions",
    asks && button("Answer", () => answer(job, blockers.join("\n")), "primary"),
    hasFailed && retryButton(job),
    ...buttons,
  );
  return el("div", "stack tight", ...said ?? [], actions.hasChildNodes() && actions);
}

/** What is asked is shown exactly as it is, and never as Markdown. @type {(job: Job, approval: Approval) => HTMLElement[]} */
function request(job, { id, title, details, options, approvers, expires }) {
  /** @type {(allow: boolean, option?: string) => void} */
  const give = (allow, option) => {
    post(path`console/jobs/${job.id}/approvals/${id}`, { query: { allow, option } })
      .then(() => toast(`${allow ? "Approved" : "Denied"}: ${title}`), complain)
      .finally(refresh);
  };

  const once = options.find((option) => option.kind === "allow_once");
  const others = options.filter((option) => option !== once && option.kind !== "reject_once");
  const buttons = el(
    "div",
    "row actions",
    once && button("Approve", () => give(true, once.id), "primary"),
    button("Deny", () => give(false)),
    ...others.map(({ id, name, kind }) =>
      button(labelOf(name, kind), () => give(kind.startsWith("allow"), id), "quiet")
    ),
  );
  settle(buttons);

  return [
    el("pre", "asked", el("strong", "", title), details && `\n\n${details}`),
    approvers.includes(self.address) ? buttons : el("p", "", `Only ${approvers.join(" or ")} can answer.`),
    el("p", "soft", `With no answer, it is denied at ${when(expires)}.`),
  ];
}

/** The agent's own words for an option, which must not hide that it allows. @type {(name: string, kind: string) => string} */
const labelOf = (name, kind) => kind.startsWith("allow") && !/allow/i.test(name) ? `Allow: ${name}` : name;

/** @param {Job} job */
function controls(job) {
  const followUp = () =>
    compose(
      `Follow up on job ${job.id}`,
      (body) => post(path`v1/jobs/${job.id}/send`, { body }).then(() => "The follow-up is delivered"),
    );
  const cancel = () => confirm("Cancel this job?") && post(path`v1/jobs/${job.id}/cancel`).then(refresh, complain);
  return [
    ["completed", "canceled"].includes(job.state) && retryButton(job),
    isMine(job) && job.owner && button("Follow up", followUp),
    isMine(job) && isActive(job) && button("Cancel job", cancel),
  ];
}

/** @type {(job: Job, question: string) => void} */
function answer(job, question) {
  const title = isMine(job) && job.requester !== self.address
    ? `Answer job ${job.id} as ${job.requester}`
    : `Answer job ${job.id}`;
  /** @param {string} body */
  const send = (body) =>
    post(path`v1/jobs/${job.id}/respond`, { query: { request: job.request }, body })
      .then(() => `Job ${job.id} has its answer`);
  compose(title, send, el("p", "text", question));
}

/** @param {Job} job */
function retryButton({ id }) {
  // The same for each press of this button, so that they start one job.
  const key = crypto.randomUUID();
  /** @param {{job: Job}} started */
  const open = ({ job }) => location.hash = `jobs/${job.id}`;
  return button("Retry", () => post(path`console/jobs/${id}/retry`, { key }).then(open, complain));
}

/** @param {number} ms */
function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
