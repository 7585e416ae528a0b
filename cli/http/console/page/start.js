// @ts-check
// The forms that start work: a job, and an interactive agent.

import { compose, Draft, labelled } from "./composer.js";
import { el } from "./dom.js";
import { addressOf, allAgents, isOnline, takes } from "./fleet.js";
import { path, post, Refusal } from "./hub.js";
import { address, counted } from "./parts.js";

/** @typedef {import("./fleet.js").Agent} Agent */

/** The most that one request carries. */
const PART_BYTES = 1 << 20;

const takers = () => allAgents().filter((agent) => takes(agent, "job"));

/** The agents that a target means. @type {(target: string) => Agent[]} */
const meantBy = (target) =>
  takers().filter((agent) =>
    addressOf(agent) === target || (agent.mine && agent.tags.some((tag) => `tag:${tag}` === target))
  );

/** @param {{target?: string, after?: string}} [given] */
export function newJob({ target = "", after = "" } = {}) {
  const thing = `new job ${target} ${after}`;
  Draft.about(thing).values.target ??= target;
  compose({
    thing,
    title: after ? `New job after ${after}` : "New job",
    label: "Task",
    verb: "Start job",
    readers: after
      ? "It starts once that job has completed, and gets its report. Only an agent with a clone of the project gets its code."
      : "The agents that it is offered to will read this.",
    fields: (draft) =>
      el(
        "div",
        "fields",
        labelled("For", choice(draft, "target", [["", "Choose…"], ...targets()], true)),
        labelled("Cost limit in US$", el("input", { inputMode: "decimal", ...draft.bind("cost") })),
        !after && codeFields(draft, meantBy(draft.values.target)),
        fileField(draft),
      ),
    send: (draft) => startJob(draft, after),
  });
}

/** @returns {[string, string][]} */
function targets() {
  const rank = (/** @type {Agent} */ agent) => 2 * +isOnline(agent) + +agent.mine;
  const all = takers().sort((a, b) => rank(b) - rank(a) || addressOf(a).localeCompare(addressOf(b)));
  const tags = new Set(all.filter((agent) => agent.mine && isOnline(agent)).flatMap((agent) => agent.tags));
  /** @type {(value: string, note: string) => [string, string]} */
  const option = (value, note) => [value, value + note];
  return [
    ...all.map((agent) => option(addressOf(agent), isOnline(agent) ? "" : " (offline)")),
    ...[...tags].map((tag) => option(`tag:${tag}`, " (the first to accept)")),
  ];
}

/** @type {(draft: Draft, field: string, options: [string, string][], required?: boolean) => import("./dom.js").Shape} */
function choice(draft, field, options, required = false) {
  const { value, oninput } = draft.bind(field);
  const shapes = options.map(([value, label]) => el("option", { key: value, value }, label));
  return el("select", { value, oninput, required, disabled: draft.isPending }, shapes);
}

/** @type {(agents: Agent[]) => string[]} */
const projectsOf = (agents) => [...new Set(agents.flatMap((agent) => agent.projects ?? []).map(({ name }) => name))];

/** A project that was chosen for another target does not count.
 * @type {(draft: Draft, agents: Agent[]) => {project?: string, ref?: string}} */
const codeOf = ({ values }, agents) =>
  projectsOf(agents).includes(values.project) ? { project: values.project, ref: values.ref?.trim() } : {};

/** @type {(draft: Draft, agents: Agent[]) => import("./dom.js").Child} */
function codeFields(draft, agents) {
  /** @type {[string, string][]} */
  const options = projectsOf(agents).map((name) => [name, name]);
  const project = choice(draft, "project", [["", "None: where it is"], ...options]);
  project.properties.value = codeOf(draft, agents).project ?? "";
  const branch = el("input", { placeholder: "The main branch", autocapitalize: "none", ...draft.bind("ref") });
  return options.length > 0 && [labelled("Project", project), !!project.properties.value && labelled("Branch", branch)];
}

/** @param {Draft} draft */
function fileField(draft) {
  const onchange = (/** @type {Event} */ event) => {
    draft.files = [.../** @type {HTMLInputElement} */ (event.target).files ?? []];
    draft.set("files", String(draft.files.length));
  };
  const isLost = Number(draft.values.files) > draft.files.length;
  return el(
    "div",
    "stack tight whole",
    labelled("Files", el("input", { type: "file", multiple: true, disabled: draft.isPending, onchange })),
    draft.files.length > 0 && el("p", "soft", `Goes along: ${draft.files.map(({ name }) => name).join(", ")}`),
    isLost && el("p", "error", `A reload has dropped ${counted(Number(draft.values.files), "file")}. Choose again.`),
  );
}

/** @type {(draft: Draft, after: string) => Promise<string>} */
async function startJob(draft, after) {
  const { text, key, files, values: { target, cost } } = draft;
  if (Number(draft.values.files) > files.length) {
    draft.set("files", String(files.length));
    throw new Error("Nothing was started, since a reload has dropped your files. Choose them again, or go without.");
  }
  if (new Set(files.map(({ name }) => name)).size < files.length) throw new Error("Two files have the same name.");
  for (const file of files) {
    for (let at = 0; at === 0 || at < file.size; at += PART_BYTES) {
      await post("console/uploads", { query: { name: file.name, at }, body: file.slice(at, at + PART_BYTES), key });
    }
  }

  const agents = meantBy(target);
  const query = { target, after, max_cost: cost?.trim(), allow_offline: true, ...codeOf(draft, agents) };
  /** @type {{job: {id: string}}} */
  const { job } = await post("console/jobs", { query, body: text, key });
  location.hash = address("jobs", job.id);
  return `Job ${job.id} is submitted`;
}

/** @param {Agent} worker */
export function newAgent(worker) {
  const thing = `new agent ${addressOf(worker)}`;
  // The name is chosen here, so that a repeat opens no second agent.
  Draft.about(thing).values.name ??= `${worker.display_name}-${String(Math.random()).slice(2, 6)}`;
  compose({
    thing,
    title: `Start an agent on @${worker.host}`,
    label: "Task",
    verb: "Start agent",
    readers: `${
      addressOf(worker)
    } opens its harness in tmux, which can take a minute. The task goes to it as your mail.`,
    fields: (draft) =>
      el(
        "div",
        "fields",
        labelled("Name", el("input", { required: true, autocapitalize: "none", ...draft.bind("name") })),
        codeFields(draft, [worker]),
      ),
    send: async (draft) => {
      const query = { name: draft.values.name.trim(), ...codeOf(draft, [worker]) };
      const route = path`console/workers/${addressOf(worker)}/agents`;
      try {
        /** @type {{agent: string}} */
        const { agent } = await post(route, { query, body: draft.text, key: draft.key });
        return `${agent} is online, and has your task`;
      } catch (error) {
        // Under the same key, another try would only find the job that has failed.
        if (error instanceof Refusal && error.code === "other") draft.set("name", draft.values.name);
        throw error;
      }
    },
  });
}
