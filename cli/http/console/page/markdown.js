// @ts-check
// Markdown, for a reader who asks for it. The console's process parses it, and says which elements to make.

import { el } from "./dom.js";
import { post } from "./hub.js";
import { webLink } from "./text.js";

/** @typedef {"close" | {open?: string, link?: string, numbers?: number, text?: string}} Step */

/** @param {string} text */
export async function markdown(text) {
  /** @type {{documents: Step[][]}} */
  const { documents: [steps] } = await post("console/markdown", { body: JSON.stringify([text]) });

  const open = [el("div", { className: "text markdown", dir: "auto" })];
  for (const step of steps) {
    if (step === "close") {
      open.pop();
      continue;
    }
    const child = step.text ?? element(step);
    open[open.length - 1].children.push(child);
    if (typeof child !== "string") open.push(child);
  }
  return open[0];
}

/** @param {Exclude<Step, "close">} step */
function element({ open = "span", link, numbers }) {
  if (link) return webLink(link);
  if (numbers !== undefined) return el("ol", { start: numbers });
  // A peer's heading is no part of the page's outline.
  return open === "h3" ? el("p", "title") : el(open, open === "p" ? { dir: "auto" } : {});
}
