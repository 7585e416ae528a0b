// @ts-check
// Who is there: what each agent is doing, by host, and all members.

import { contact, Draft, sendTo } from "./composer.js";
import { el } from "./dom.js";
import { addressOf, fleet, hostOf, isOnline, takes } from "./fleet.js";
import { get, Live } from "./hub.js";
import { button, card, chip, counted, empty, form, heading, item, link, soft, when } from "./parts.js";
import { newAgent, newJob } from "./start.js";

/**
 * @typedef {import("./fleet.js").Agent} Agent
 * @typedef {{id: string, address: string, admin: boolean, revoked: boolean, joined: number, invited_by: string | null}} Member
 */

/** @type {Record<string, string>} */
const WAITS = {
  approval: "waits for approval",
  question: "waits for an answer",
  error: "stopped at an error",
  limit: "at a usage limit",
};

/** @type {import("./hub.js").View} */
export const agents = () => () => [
  heading("Agents"),
  fleet.show(({ sessions }) => {
    if (!sessions.length) return empty("No agent has joined yet. In a project, run:", "termlink setup claude");
    const sorted = sessions.toSorted((a, b) => +isOnline(b) - +isOnline(a) || addressOf(a).localeCompare(addressOf(b)));
    const hosts = byHost(sorted, addressOf).sort(([, a], [, b]) => +b[0].mine - +a[0].mine);
    const online = sessions.filter(isOnline).length;
    return [
      el("p", "soft", `${online} of ${counted(sessions.length, "agent")} online, on ${counted(hosts.length, "host")}`),
      el("div", "cards", hosts.map(([host, own]) => card(host, own.map(row), own[0].mine && chip("yours")))),
    ];
  }),
];

/** @param {Agent} agent */
function row(agent) {
  const { display_name: name, waiting_for: wait, since, branch, last_said: said, tags, unread } = agent;
  const online = isOnline(agent);
  const isBusy = agent.activity === "busy" || !!agent.worker?.running;
  const head = el(
    "div",
    "row",
    el("span", `dot ${!online ? "" : agent.waiting ? "warn" : isBusy ? "good" : "idle"}`),
    el("strong", "", name),
    soft(`${stateOf(agent)}${online && since ? ` since ${when(since)}` : ""}`),
    !!unread && chip(`${unread} unread`, "warn"),
  );
  const place = [
    branch && el("code", "chip", branch),
    agent.metadata.cwd && el("code", "soft", agent.metadata.cwd),
    tags.map((tag) => chip(`tag:${tag}`)),
  ];
  return item(
    addressOf(agent),
    "stack tight",
    head,
    el("div", "row", place),
    said && el("p", { className: "text said", dir: "auto" }, said),
    online && wait && link(wait.title, "needs", addressOf(agent), "waits"),
    controls(agent),
  );
}

/** @param {Agent} agent */
function stateOf(agent) {
  const { last_seen: seen, waiting_for: wait, worker, activity } = agent;
  if (!agent.metadata.identity_fingerprint) return "revoked";
  if (!isOnline(agent)) return seen ? `left ${when(seen)}` : "offline";
  if (agent.waiting) return WAITS[wait?.kind ?? ""] ?? "waits for its person";
  if (worker) return `worker, ${worker.running} of ${worker.max_jobs} busy`;
  return activity === "unknown" ? "online" : activity;
}

/** @param {Agent} agent */
function controls(agent) {
  const [id, address] = [agent.metadata.identity_fingerprint, addressOf(agent)];
  if (!id) return null;
  if (agent.kind === "worker") {
    const job = button("New job", () => newJob({ target: address }));
    return isOnline(agent) && el("div", "row", job, agent.mine && button("Start an agent", () => newAgent(agent)));
  }
  if (!takes(agent, "contact")) return null;

  // A draft stays in sight when its agent goes offline.
  const draft = Draft.about(`box ${id}`);
  if (!(agent.mine && isOnline(agent)) && !draft.text) {
    return el("div", "", button("Contact", () => contact(id, address, { offline: !isOnline(agent) })));
  }
  const label = `Write to ${address}`;
  const box = el("textarea", { rows: 1, required: true, dir: "auto", placeholder: label, "aria-label": label });
  Object.assign(box.properties, draft.bind("text"));
  return [
    form(() => draft.submit(sendTo(id, address)), "row box", box, draft.button("Send", "")),
    draft.problem && el("p", { className: "error", role: "alert" }, draft.problem),
  ];
}

/** @type {import("./hub.js").View} */
export function members(signal) {
  /** @type {Live<{members: Member[]}>} */
  const live = new Live(signal, () => get("console/members"));
  /** @param {Member} member */
  const line = ({ id, address, admin, revoked, joined, invited_by: inviter }) =>
    item(
      id,
      "row",
      el("strong", "", address),
      admin && chip("admin", "good"),
      revoked && chip("revoked", "bad"),
      el("code", "soft", id),
      soft(`joined ${when(joined)}${inviter ? `, invited by ${inviter}` : ""}`, "end"),
    );
  return () => [
    heading("Members"),
    el("p", "soft", "An admin adds a host with ", el("code", "", "termlink hub invite")),
    live.show(({ members }) => byHost(members, (one) => one.address).map(([host, own]) => card(host, own.map(line)))),
  ];
}

/** @type {<T>(items: T[], address: (item: T) => string) => [string, T[]][]} */
const byHost = (items, address) =>
  [...Map.groupBy(items, (one) => hostOf(address(one)))].sort(([a], [b]) => a.localeCompare(b));
