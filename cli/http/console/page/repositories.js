// @ts-check
// What belongs to a repository: claims on its files, and handoff notes.

import { card, counted, el, empty, link, when } from "./dom.js";
import { get, keep } from "./hub.js";

/**
 * @typedef {{path: string, holder: string, note: string | null, expires: number}} Claim
 * @typedef {{repository: string, branch: string, slug: string, versions: number, id: string}} Note
 */

/** The hub knows a repository only by a hash of its address. @type {(id: string) => string} */
const title = (id) => `Repository ${id.slice(0, 8)}`;

/** @type {import("./hub.js").View} */
export function claims(page, signal) {
  /** @param {Claim} claim */
  const row = ({ path, holder, note, expires }) =>
    el(
      "li",
      "row",
      el("code", "", path),
      el("strong", "", holder),
      el("span", "soft", note),
      el("span", "soft end", `until ${when(expires)}`),
    );

  page.append(el("h1", "", "Claims"));
  keep(
    page,
    signal,
    () => get("console/claims"),
    (/** @type {{repositories: {repository: string, claims: Claim[]}[]}} */ { repositories }) => [
      !repositories.length && empty("No agent has claimed a file. One does so with:", "termlink claim take PATH"),
      ...repositories.map(({ repository, claims }) => card(title(repository), claims.map(row))),
    ],
  );
}

/** @type {import("./hub.js").View} */
export function notes(page, signal) {
  /** @param {Note} note */
  const row = ({ branch, slug, versions, id }) =>
    el(
      "li",
      "row",
      el("code", "soft", branch),
      link(slug, "message", id),
      el("span", "soft end", counted(versions, "version")),
    );

  page.append(el("h1", "", "Notes"));
  keep(page, signal, () => get("console/notes"), (/** @type {{notes: Note[]}} */ { notes }) => [
    !notes.length && empty("There are no handoff notes. Save one with:", "termlink handoff save SLUG --file note.md"),
    ...[...Map.groupBy(notes, (note) => note.repository)].map(([id, own]) => card(title(id), own.map(row))),
  ]);
}
