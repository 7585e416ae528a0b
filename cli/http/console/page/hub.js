// @ts-check
// Asking the console's process, which asks the hub.

import { el, explain, find, present } from "./dom.js";
import { prepare } from "./markdown.js";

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
/** @typedef {(page: HTMLElement, signal: AbortSignal, name: string) => void} View */

/** Who the console acts as. */
export const self = { address: "", id: "" };

/** The error for a browser that is not signed in. */
export class SignedOut extends Error {}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** Builds a route's path, with each inserted value as one segment. */
export const path = (/** @type {TemplateStringsArray} */ parts, /** @type {string[]} */ ...values) =>
  String.raw(parts, ...values.map(encodeURIComponent));

/** @type {<T>(route: string, query?: Query, signal?: AbortSignal) => Promise<T>} */
export async function get(route, query, signal) {
  const result = await request(route, query, { signal });
  await prepare(prose(result), async (texts) => {
    const { documents } = await post("console/markdown", { body: JSON.stringify(texts) });
    return documents;
  });
  return result;
}

/** The texts in a result that are shown as Markdown. @type {(value: unknown) => string[]} */
function prose(value) {
  if (!value || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([name, inner]) =>
    typeof inner === "string" && ["payload", "summary"].includes(name) ? [inner] : prose(inner)
  );
}

/** @param {string} code from a pairing link */
export const signIn = (code) =>
  request("console/sign-in", {}, { method: "POST", headers: { "termlink-pairing": code } });

/**
 * @template T
 * @param {string} route
 * @param {{query?: Query, body?: string, key?: string}} [content] `key` makes it safe to repeat
 * @returns {Promise<T>}
 */
export function post(route, { query, body, key } = {}) {
  return request(route, query, { method: "POST", body, headers: key ? { "Idempotency-Key": key } : {} });
}

/** @type {<T>(route: string, query: Query | undefined, options: RequestInit) => Promise<T>} */
async function request(route, query, options) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query ?? {})) {
    if (value !== undefined && value !== null) parameters.set(name, String(value));
  }

  const result = await fetch(`${route}?${parameters}`, options).then((response) => response.json()).catch(() => null);
  if (!result) {
    throw new Error("termlink console does not answer. If it has ended, run it again and open its new link.");
  }
  if (result.ok) return result;

  // The page keeps a draft's key and a request's id, so its user need not know of those.
  let hint = result.error.hint;
  if (result.retry) hint = "Send it again unchanged: it is then stored exactly once.";
  if (result.job?.request) hint = "Nothing was answered. Close this, and answer the new question.";
  const explanation = `${result.error.message}. ${hint}`.replaceAll("`", "");
  throw result.error.code === "unauthorized"
    ? new SignedOut(explanation)
    : new Error(explanation, { cause: result.error.code });
}

const changes = new EventTarget();

/** Has the views look again at once, since the user has changed something. @type {() => void} */
export const refresh = () => void changes.dispatchEvent(new Event("change"));

/** @returns {Promise<unknown>} ready when it is time to look again */
export function pause() {
  return new Promise((resume) => {
    changes.addEventListener("change", resume, { once: true, signal: AbortSignal.timeout(2000) });
    setTimeout(resume, 2000);
  });
}

/**
 * Keeps `place` showing what `load` gives. It redraws only on a change, and keeps the keyboard's place.
 * @template T
 * @param {HTMLElement} place
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(data: T) => import("./dom.js").Child[]} draw
 */
export async function keep(place, signal, load, draw) {
  const problem = el("p", { className: "error", hidden: true });
  const body = el("div", "stack", el("p", "soft", "Waiting for the hub…"));
  const controls = () => [...body.querySelectorAll("a"), ...body.querySelectorAll("button")];
  place.append(problem, body);
  for (let shown = ""; !signal.aborted; await pause()) {
    if (document.hidden && shown) continue;
    try {
      const data = await load();
      problem.hidden = true;
      const loaded = JSON.stringify(data);
      if (loaded === shown) continue;
      shown = loaded;

      const focused = controls().findIndex((control) => control === document.activeElement);
      body.replaceChildren(...present(draw(data)));
      if (focused >= 0) (controls()[focused] ?? controls().at(-1) ?? find("main")).focus({ preventScroll: true });
    } catch (error) {
      problem.textContent = explain(error);
      problem.hidden = false;
      if (!shown) body.replaceChildren();
    }
  }
}
