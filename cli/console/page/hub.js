// @ts-check
// Asking the console's process, which asks the hub.

import { el, explain, find, present } from "./dom.js";

/**
 * @typedef {object} Message
 * @property {string} id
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
 */
/** @typedef {(page: HTMLElement, signal: AbortSignal, name: string) => void} View */

/** Who the console acts as. */
export const self = { address: "", id: "" };

/**
 * @template T
 * @param {string} what
 * @param {object} [fields]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function ask(what, fields, signal) {
  const body = JSON.stringify({ ask: what, ...fields });
  const response = await fetch("ask", { method: "POST", body, signal }).catch(() => null);
  if (!response?.ok) {
    throw new Error("termlink console does not answer. If it has ended, run it again and open its new link.");
  }
  const { result, error } = await response.json();
  if (error) throw new Error(`${error.message}. ${error.hint}`.replaceAll("`", ""));
  return result;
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
  const [problem, body] = [
    el("p", { className: "error", hidden: true }),
    el("div", "stack", el("p", "soft", "Waiting for the hub…")),
  ];
  const controls = () => [...body.querySelectorAll("a"), ...body.querySelectorAll("button")];
  place.append(problem, body);
  for (let shown = ""; !signal.aborted; await pause()) {
    if (document.hidden && shown) continue;
    try {
      const data = await load();
      problem.hidden = true;
      if (shown === (shown = JSON.stringify(data))) continue;
      const focused = controls().findIndex((control) => control === document.activeElement);
      body.replaceChildren(...present(draw(data)));
      if (focused >= 0) (controls()[focused] ?? controls().at(-1) ?? find("main")).focus({ preventScroll: true });
    } catch (error) {
      [problem.textContent, problem.hidden] = [explain(error), false];
      if (!shown) body.replaceChildren();
    }
  }
}
