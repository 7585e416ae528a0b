// @ts-check
// Who is there: agents by host, and all members.

import { contact } from "./composer.js";
import { button, card, chip, counted, el, empty, when } from "./dom.js";
import { get, keep } from "./hub.js";

/**
 * @typedef {{display_name: string, host: string, state: string, last_seen: number | null, activity: string,
 *   tags: string[], unread?: number, metadata: {cwd: string | null, identity_fingerprint: string | null}}} Agent
 * @typedef {{id: string, address: string, admin: boolean, revoked: boolean, joined: number, invited_by: string | null}} Member
 */

/** @type {import("./hub.js").View} */
export function agents(page, signal) {
  const load = async () => {
    /** @type {{sessions: Agent[]}} */
    const { sessions } = await get("v1/agents", { all: true });
    // For an agent that is online it is the time of asking, which would redraw the page each time.
    return sessions.map((agent) => isOnline(agent) ? { ...agent, last_seen: null } : agent);
  };
  page.append(el("h1", "", "Agents"));
  keep(page, signal, load, (agents) => {
    if (!agents.length) return [empty("No agent has joined yet. In a project, run:", "termlink setup claude")];
    const online = agents.filter(isOnline).length;
    const hosts = byHost(agents.toSorted((a, b) => +isOnline(b) - +isOnline(a)), addressOf);
    return [
      el("p", "soft", `${online} of ${counted(agents.length, "agent")} online, on ${counted(hosts.length, "host")}`),
      el("div", "cards", ...hosts.map(([host, own]) => card(`@${host}`, own.map(row)))),
    ];
  });
}

/** @type {(agent: Agent) => boolean} */
const isOnline = (agent) => agent.state === "online";

/** @type {(agent: Agent) => string} */
const addressOf = (agent) => `${agent.display_name}@${agent.host}`;

/** @param {Agent} agent */
function row(agent) {
  const { last_seen: seen, activity, tags, unread } = agent;
  const { cwd, identity_fingerprint: fingerprint } = agent.metadata;
  const online = isOnline(agent);
  const address = addressOf(agent);
  const away = !fingerprint ? "revoked" : seen ? `left ${when(seen)}` : "offline";
  const head = el(
    "div",
    "row",
    el("span", `dot ${!online ? "" : activity === "busy" ? "warn" : "good"}`),
    el("strong", "", address.split("@")[0]),
    el("span", "soft", !online ? away : activity === "unknown" ? "online" : activity),
    !!unread && chip(`${unread} unread`, "warn"),
    fingerprint && button("Contact", () => contact(fingerprint, address, { offline: !online }), "quiet end"),
  );
  return el(
    "li",
    "stack tight",
    head,
    cwd && el("div", "row", el("code", "soft", cwd), ...tags.map((tag) => chip(tag))),
  );
}

/** @type {import("./hub.js").View} */
export function members(page, signal) {
  /** @param {Member} entry */
  const line = ({ id, address, admin, revoked, joined, invited_by: inviter }) =>
    el(
      "li",
      "row",
      el("strong", "", address),
      admin && chip("admin", "good"),
      revoked && chip("revoked", "bad"),
      el("code", "soft", id),
      el("span", "soft end", `joined ${when(joined)}${inviter ? `, invited by ${inviter}` : ""}`),
    );
  page.append(
    el("h1", "", "Members"),
    el("p", "soft", "An admin adds a host with ", el("code", "", "termlink hub invite")),
  );
  keep(
    page,
    signal,
    () => get("console/members"),
    (/** @type {{members: Member[]}} */ { members: all }) =>
      byHost(all, (entry) => entry.address).map(([host, own]) => card(`@${host}`, own.map(line))),
  );
}

/** @type {<T>(items: T[], address: (item: T) => string) => [string, T[]][]} */
const byHost = (items, address) =>
  [...Map.groupBy(items, (item) => address(item).split("@")[1])].sort(([a], [b]) => a.localeCompare(b));
