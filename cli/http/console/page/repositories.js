// @ts-check
// What belongs to a repository: claims on its files, and handoff notes.

import { el } from "./dom.js";
import { projectName } from "./fleet.js";
import { Extent, get, Live, path } from "./hub.js";
import { show } from "./message.js";
import { card, chip, counted, empty, heading, item, link, soft, when } from "./parts.js";

/**
 * @typedef {{path: string, holder: string, note: string | null, expires: number}} Claim
 * @typedef {{repository: string, branch: string, slug: string, versions: number, id: string, author: string, ts: number}} Note
 */

/** Two repositories may have one name. @type {(id: string, rows: import("./dom.js").Child[]) => import("./dom.js").Child} */
const projectCard = (id, rows) => el("div", { key: id }, card(projectName(id), rows));

/** @type {import("./hub.js").View} */
export function claims(signal) {
  /** @type {Live<{repositories: {repository: string, claims: Claim[]}[]}>} */
  const live = new Live(signal, () => get("console/claims"));
  /** @param {Claim} claim */
  const row = ({ path, holder, note, expires }) =>
    item(
      `${path} ${holder}`,
      "row",
      el("code", "", path),
      el("strong", "", holder),
      soft(note),
      soft(`until ${when(expires)}`, "end"),
    );

  return () => [
    heading("Claims"),
    live.show(({ repositories }) => [
      !repositories.length && empty("No agent has claimed a file. One does so with:", "termlink claim take PATH"),
      repositories.map(({ repository, claims }) => projectCard(repository, claims.map(row))),
    ]),
  ];
}

/** @type {import("./hub.js").View} */
export function notes(signal) {
  const extent = new Extent();
  /** @type {Live<{notes: Note[], more: boolean}>} */
  const live = new Live(signal, () => get("console/notes", { count: extent.count }));
  /** @param {Note} note */
  const row = ({ branch, slug, versions, id, author, ts }) =>
    item(
      id,
      "row",
      link(slug, "message", id),
      el("code", "chip", branch),
      soft(`${author} · ${when(ts)} · ${counted(versions, "version")}`, "end"),
    );

  return () => [
    heading("Notes"),
    live.show(({ notes, more }) => [
      !notes.length && empty("There are no handoff notes. Save one with:", "termlink handoff save SLUG --file note.md"),
      [...Map.groupBy(notes, (note) => note.repository)].map(([id, own]) => projectCard(id, own.map(row))),
      more && extent.button("More notes"),
    ]),
  ];
}

/** One version of a note, with the way to the others. @type {import("./hub.js").View} */
export function notePage(signal, id) {
  /** @type {Live<[{message: import("./hub.js").Message}, {versions: string[]}]>} */
  const live = new Live(
    signal,
    () => Promise.all([get(path`v1/messages/${id}`), get(path`console/notes/${id}/versions`)]),
  );
  /** @type {(other: string, index: number) => import("./dom.js").Child} */
  const version = (other, index) =>
    other === id ? chip(`Version ${index + 1}`) : link(`Version ${index + 1}`, "message", other, "chip");

  return () =>
    live.show(([{ message }, { versions }]) => [
      heading(`${message.metadata.slug} on ${message.metadata.branch}`),
      el("div", "row", soft(projectName(message.topic.split(":").at(-1) ?? "")), versions.map(version)),
      el("div", "card", el("ol", "", show(message, false))),
    ]);
}
