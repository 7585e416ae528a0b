// @ts-check
// Asking the console's process, which asks the hub.

import { el, redraw } from "./dom.js";
import { button, explain } from "./parts.js";

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} hash
 * @property {string} topic
 * @property {number} offset
 * @property {number} ts
 * @property {string} sender
 * @property {string} sender_id
 * @property {string} msg_type
 * @property {Record<string, string | undefined>} metadata
 * @property {string} [payload]
 * @property {boolean} [redacted]
 * @property {boolean} [cut]
 * @property {{name: string, size: number}[]} [attachments]
 */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(signal: AbortSignal, name: string) => () => Child} View starts loading, and returns what draws it */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** Who the console acts as, that person's hosts, the ids of those that it owns, and what is wrong with the way to the hub. */
export const self = {
  address: "",
  id: "",
  hub: "",
  hosts: /** @type {string[]} */ ([]),
  owned: /** @type {string[]} */ ([]),
  outage: "",
};

/** A request that has failed. */
export class Refusal extends Error {
  /** @param {string} text @param {string} code */
  constructor(text, code) {
    super(text);
    this.code = code;
  }
}

/** Builds a route's path, with each inserted value as one segment. */
export const path = (/** @type {TemplateStringsArray} */ parts, /** @type {string[]} */ ...values) =>
  String.raw(parts, ...values.map(encodeURIComponent));

/** @type {<T>(route: string, query?: Query, signal?: AbortSignal) => Promise<T>} */
export const get = (route, query, signal) => request(route, query, { signal });

/**
 * @template T
 * @param {string} route
 * @param {{query?: Query, body?: string | Blob, key?: string}} [content] `key` makes it safe to repeat
 * @returns {Promise<T>}
 */
export function post(route, { query, body, key } = {}) {
  // It would otherwise be done whenever the hub returns, when its sender may no longer mean it.
  if (self.outage) return Promise.reject(new Refusal("The hub is away, so nothing was sent.", "hub_unreachable"));
  return request(route, query, { method: "POST", body, headers: key ? { "Idempotency-Key": key } : {} });
}

/** @param {string} code from a pairing link */
export const signIn = (code) =>
  request("console/sign-in", {}, { method: "POST", headers: { "termlink-pairing": code } });

/** @type {<T>(route: string, query: Query | undefined, options: RequestInit) => Promise<T>} */
async function request(route, query, options) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query ?? {})) {
    if (value !== undefined && value !== null && value !== "") parameters.set(name, String(value));
  }

  const result = await fetch(`${route}?${parameters}`, options).then((response) => response.json()).catch(() => null);
  if (result?.ok) return result;
  if (!result) {
    throw new Refusal(options.method ? `No answer came. ${ADVICE.outcome_unknown}` : NO_CONSOLE, "no_answer");
  }

  const { code, message, hint } = result.error;
  const advice = result.job?.request ? ASKS_ANEW : ADVICE[code] ?? (FOR_PROGRAMS.test(hint) ? "" : hint);
  throw new Refusal(`${message}. ${advice ?? ""}`.replaceAll("`", "").trim(), code);
}

const NO_CONSOLE = "The console does not answer. If it has ended, run termlink console again and open its new link.";
const ASKS_ANEW = "Nothing was answered, since the job now asks something else.";
/** The marks of a hint that is about requests and their parameters. */
const FOR_PROGRAMS = /`(?!termlink )[^`\s][^`]*`/;
/** @type {Record<string, string>} */
const ADVICE = {
  outcome_unknown: "It may have been done. Try again unchanged: it is not done twice.",
  peer_offline: "Nothing was sent. Try again when it is online.",
  unknown_peer: "Agents lists the names.",
  unknown_topic: "Topics lists the names.",
  timed_out: "Try again.",
};

/** Those who wait for the next time to look. @type {Set<() => void>} */
const waiting = new Set();
let changes = 0;

/** Has the views look again at once, since the user has changed something. */
export function refresh() {
  changes++;
  waiting.forEach((resume) => resume());
}
document.addEventListener("visibilitychange", refresh);

/** @type {(ms?: number) => Promise<void>} */
export const pause = (ms = 2000) =>
  new Promise((done) => {
    const resume = () => (clearTimeout(timer), waiting.delete(resume), done());
    const timer = setTimeout(resume, ms);
    waiting.add(resume);
  });

/** What `load` gives, kept up to date until `signal` ends. @template T */
export class Live {
  /** @type {T | undefined} */
  data;
  /** @type {unknown} */
  error;

  /** @param {AbortSignal} signal @param {() => Promise<T>} load */
  constructor(signal, load) {
    queueMicrotask(() => this.#keep(signal, load));
  }

  /** @param {AbortSignal} signal @param {() => Promise<T>} load */
  async #keep(signal, load) {
    while (!signal.aborted) {
      const [began, known] = [performance.now(), changes];
      try {
        this.data = await load();
        this.error = undefined;
      } catch (error) {
        this.error = error;
      }
      redraw();

      // What is slow to load is loaded less often, and so is a page that no one sees.
      const rest = Math.min(4 * (performance.now() - began), 15_000);
      if (known === changes) await pause(document.hidden ? 15_000 : Math.max(2000, this.error ? 0 : rest));
    }
  }

  /** @param {(data: T) => Child} draw @returns {Child} */
  show(draw) {
    // The bar says so if the hub is away, and moves nothing.
    const isWorthSaying = this.error !== undefined && !(self.outage && this.data !== undefined);
    return [
      isWorthSaying && el("p", "error", explain(this.error)),
      this.data !== undefined ? draw(this.data) : !this.error && el("p", "soft", "Waiting for the hub…"),
    ];
  }
}

/** How much of a list is asked for, with the button that asks for more. */
export class Extent {
  count = 100;

  /** @param {string} label */
  button(label) {
    return el("div", "", button(label, () => (this.count *= 2, refresh())));
  }
}
