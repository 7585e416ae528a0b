// @ts-check
// The agents, as all views need them: to name projects, and to offer only what can work.

import { get, Live, self } from "./hub.js";

/**
 * @typedef {object} Agent
 * @property {string} display_name
 * @property {string} host
 * @property {boolean} mine
 * @property {string} kind
 * @property {string} state
 * @property {string} activity
 * @property {boolean} waiting
 * @property {number | null} last_seen
 * @property {{kind: string, title: string} | null} [waiting_for]
 * @property {number | null} [since]
 * @property {string | null} [branch]
 * @property {string | null} [last_said]
 * @property {string[]} tags
 * @property {string[]} capabilities
 * @property {{name: string, ids: string[]}[]} [projects]
 * @property {{running: number, max_jobs: number}} [worker]
 * @property {number} [unread]
 * @property {{cwd: string | null, identity_fingerprint: string | null}} metadata
 */

/** @type {Live<{sessions: Agent[]}>} */
export let fleet;

/** @param {AbortSignal} signal */
export function watchFleet(signal) {
  fleet = new Live(signal, () => get("v1/agents", { all: true }));
}

export const allAgents = () => fleet.data?.sessions ?? [];

/** @type {(agent: Agent) => string} */
export const addressOf = (agent) => `${agent.display_name}@${agent.host}`;

/** @type {(address: string | null) => Agent | undefined} */
export const agentAt = (address) => allAgents().find((agent) => addressOf(agent) === address);

/** @type {(agent: Agent) => boolean} */
export const isOnline = (agent) => agent.state === "online";

/** An empty list of capabilities restricts nothing. @type {(agent: Agent | undefined, capability: string) => boolean} */
export const takes = (agent, capability) =>
  !!agent?.metadata.identity_fingerprint && (!agent.capabilities.length || agent.capabilities.includes(capability));

/** @type {(address: string) => string} */
export const hostOf = (address) => address.slice(address.indexOf("@"));

/** Whether the console may act for this member. @type {(address: string) => boolean} */
export const actsFor = (address) =>
  address === self.address || (self.address.startsWith("@") && self.hosts.includes(hostOf(address)));

/** The hub knows a repository by a hash. The user's own agents know its name. @param {string} id */
export function projectName(id) {
  const known = allAgents().flatMap((agent) => agent.projects ?? []).find(({ ids }) => ids.includes(id));
  return known?.name ?? `Repository ${id.slice(0, 8)}`;
}
