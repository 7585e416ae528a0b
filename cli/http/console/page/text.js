// @ts-check
// Text as it was written. Code, diffs and web addresses are marked up, and every character stays.

import { colouredLines } from "./diff.js";
import { el } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** A block of code with its fences. One that is never closed goes on to the end. */
const FENCED = /^(`{3,}|~{3,})[^\n`]*\n[^]*?(?:^\1[ \t\r]*$\n?|(?![^]))/gm;
const DIFF_START = /^(?:diff --git |--- .*\n\+\+\+ |@@ -\d|```diff)/m;
const WEB_ADDRESS = /(https?:\/\/[^\s<>"'`()[\]]*[^\s<>"'`()[\].,;:!?*_])/;

/** @param {string} text */
export function written(text) {
  // Backticks inside a patch are its content.
  const diffAt = text.search(DIFF_START);
  const blocks = [...text.matchAll(FENCED)];
  const isBare = diffAt >= 0 && !blocks.some(({ index, 0: all }) => index <= diffAt && diffAt < index + all.length);

  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const { index, 0: block } of blocks.filter(({ index }) => !isBare || index < diffAt)) {
    parts.push(linked(text.slice(done, index)), code(block));
    done = index + block.length;
  }
  parts.push(isBare ? [linked(text.slice(done, diffAt)), code(text.slice(diffAt))] : linked(text.slice(done)));
  return el("div", { className: "text", dir: "auto" }, parts);
}

/** @type {(block: string) => Child} */
const code = (block) => el("pre", { dir: "ltr" }, DIFF_START.test(block) ? colouredLines(block) : block);

/** @type {(text: string) => Child} */
const linked = (text) => text.split(WEB_ADDRESS).map((part, index) => index % 2 ? webLink(part, part) : part);

/** @type {(href: string, ...children: Child[]) => import("./dom.js").Shape} */
export const webLink = (href, ...children) =>
  el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...children);

/** A request for approval, in which nothing is marked up. @type {(title: string, details: string) => Child} */
export function asked(title, details) {
  const rest = details.startsWith(title) ? details.slice(title.length) : details && `\n\n${details}`;
  return el("pre", "asked", el("strong", "", title), rest);
}
