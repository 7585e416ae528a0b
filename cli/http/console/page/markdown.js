// @ts-check
// Peers' text as Markdown. The console's process parses it, and says which elements to make.

import { el, visible } from "./dom.js";

/** @typedef {"close" | {open?: keyof HTMLElementTagNameMap, link?: string, numbers?: number, text?: string}} Step */

const KEPT = 3000;
const LONGEST = 200_000;
/** One request stays under the limit for a body, even if each character takes six bytes. */
const REQUEST_CHARACTERS = 150_000;

/** @type {Map<string, Step[]>} */
const parsed = new Map();

/**
 * Has texts parsed ahead of their drawing, so that a view never shows them twice.
 * @param {string[]} texts
 * @param {(texts: string[]) => Promise<Step[][]>} parse
 */
export async function prepare(texts, parse) {
  if (parsed.size > KEPT) parsed.clear();
  const waiting = [...new Set(texts)].filter((text) => text.length <= LONGEST && !parsed.has(text));

  while (waiting.length) {
    let size = 0;
    const excess = waiting.findIndex((text) => (size += text.length) > REQUEST_CHARACTERS);
    const some = waiting.splice(0, excess < 0 ? waiting.length : Math.max(excess, 1));
    // Text that cannot be parsed now is shown as it is.
    const documents = await parse(some).catch(() => []);
    documents.forEach((steps, index) => parsed.set(some[index], steps));
  }
}

/** @param {string} text */
export function markdown(text) {
  /** @type {HTMLElement[]} */
  const open = [el("div", "text markdown")];
  for (const step of parsed.get(text) ?? [{ text }]) {
    const parent = open[open.length - 1];
    if (step === "close") open.pop();
    else if (step.text !== undefined) parent.append(visible(step.text));
    else open.push(parent.appendChild(element(step)));
  }
  return open[0];
}

/** @param {Exclude<Step, "close">} step */
function element({ open, link, numbers }) {
  if (link) return el("a", { href: link, title: link, target: "_blank", rel: "noopener noreferrer" });
  if (numbers !== undefined) return el("ol", { start: numbers });
  return el(open ?? "span", "");
}
