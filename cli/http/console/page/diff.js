// @ts-check
// Reading a patch: its files, and the colour of each line.

import { el } from "./dom.js";

/** @typedef {{name: string, text: string, added: number, removed: number}} FileDiff */

/** The lines of a patch in runs of one kind, so that a large one takes few elements. @param {string} patch */
function runs(patch) {
  /** @type {{kind: string, lines: string[]}[]} */
  const all = [];
  let isInHeader = true;
  for (const line of patch.split(/(?<=\n)/)) {
    if (line.startsWith("diff ")) isInHeader = true;
    if (line.startsWith("@@")) isInHeader = false;
    const isHeader = isInHeader && /^(diff |index |--- |\+\+\+ )/.test(line);
    const kind = isHeader ? "header" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "same";

    const last = all.at(-1);
    if (last?.kind === kind) last.lines.push(line);
    else all.push({ kind, lines: [line] });
  }
  return all;
}

/** @param {string} patch */
export const colouredLines = (patch) =>
  // A change of line endings must show.
  runs(patch).map(({ kind, lines }) => el("span", `lines ${kind}`, lines.join("").replaceAll("\r\n", "\\u{d}\n")));

/** Git writes the bytes of a name that is not ASCII in octal. @type {(name: string) => string} */
const unquoted = (name) =>
  name.replace(/\\\\|(?:\\[0-7]{3})+/g, (run) => {
    if (run === "\\\\") return "\\";
    return new TextDecoder().decode(Uint8Array.from(run.slice(1).split("\\"), (byte) => parseInt(byte, 8)));
  });

/** @type {(patch: string) => FileDiff[]} */
export const filesOf = (patch) =>
  patch.split(/(?<=^|\n)(?=diff --git )/).filter(Boolean).map((text) => {
    const all = runs(text);
    const count = (/** @type {string} */ wanted) =>
      all.reduce((sum, { kind, lines }) => sum + (kind === wanted ? lines.length : 0), 0);
    // A rename shows as git wrote it.
    const names = text.slice("diff --git ".length, text.indexOf("\n"));
    const quoted = names.match(/^"a\/(.*)" "b\/\1"$/)?.[1];
    const name = quoted ? unquoted(quoted) : names.match(/^a\/(.*) b\/\1$/)?.[1] ?? names;
    return { name, text, added: count("added"), removed: count("removed") };
  });
