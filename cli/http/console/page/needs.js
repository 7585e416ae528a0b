// @ts-check
// What waits for the person, each answerable in place.

import { action } from "./actions.js";
import { dialog } from "./dialog.js";
import { el } from "./dom.js";
import { Extent, get, Live, path, post } from "./hub.js";
import { situation, thingOf } from "./job.js";
import { markRead, show } from "./message.js";
import { button, chip, empty, heading, item, link, soft, when } from "./parts.js";

/**
 * @typedef {{kind: string, ts: number, job?: import("./job.js").Job, message?: import("./hub.js").Message,
 *   dialog?: import("./dialog.js").Dialog}} Need
 */

/** @type {Record<string, [string, string]>} */
const LABELS = {
  approval: ["Approval", "warn"],
  question: ["Question", "warn"],
  error: ["Error", "bad"],
  limit: ["Usage limit", "bad"],
  failure: ["Failed", "bad"],
};

const extent = new Extent();
/** @type {Live<{items: Need[], more: boolean, active_jobs: number}>} */
export let waiting;

/** @param {AbortSignal} signal */
export function watchNeeds(signal) {
  waiting = new Live(signal, () => get("console/needs", { count: extent.count }));
}

/** A job's next request is another item. @type {(need: Need) => string} */
const keyOf = ({ kind, job, message, dialog }) =>
  message?.id ?? (dialog ? `${dialog.agent} ${dialog.request}` : `${job?.id} ${kind} ${job?.request}`);

/** With the name of an agent, its dialog comes first. @type {import("./hub.js").View} */
export function needs(_signal, agent) {
  /** The items in the order in which they are shown. What comes later goes below, so that nothing moves.
   * @type {Map<string, Need>} */
  let shown = new Map();
  let newest = 0;
  /** Who is held up comes before mail. @type {(need: Need) => number} */
  const rank = (need) => need.dialog?.agent === agent ? 2 : +(need.kind in LABELS && need.kind !== "failure");

  /** @type {(items: Need[], more: boolean) => void} */
  const take = (items, more) => {
    const current = new Map(items.toSorted((a, b) => rank(b) - rank(a)).map((need) => [keyOf(need), need]));
    // Mail that newer mail has only pushed off the list may be what the reader is reading.
    const oldest = items.findLast((need) => need.message)?.ts ?? 0;
    const stays = [...shown].filter(([key, need]) => current.has(key) || (more && need.message && need.ts < oldest));
    if (!stays.length) newest = items[0]?.ts ?? 0;
    if (stays.some(([key]) => !current.has(key)) && extent.count < 2 * items.length) extent.count *= 2;
    shown = new Map([...stays, ...current]);
  };

  return () => {
    if (waiting.data) take(waiting.data.items, waiting.data.more);
    const arrived = [...shown.values()].filter((need) => need.ts > newest).length;
    return [
      heading("Needs you", arrived > 0 && button(`${arrived} new below: sort`, () => shown.clear(), "end")),
      waiting.show(({ more }) => [
        shown.size
          ? el("ol", "needs", [...shown.values()].map(row))
          : empty("Nothing needs you. Approvals, questions, failures and your mail show here."),
        more && extent.button("Older mail"),
      ]),
    ];
  };
}

/** @param {Need} need */
function row(need) {
  const { kind, ts, job, message, dialog: open } = need;
  if (message) return show(message, true, { buttons: markRead(message) });

  /** @type {(who: string, beside?: import("./dom.js").Child) => import("./dom.js").Child} */
  const head = (who, beside) =>
    el("div", "row", chip(...LABELS[kind]), el("strong", "", who), beside, soft(when(ts), "end"));
  if (open) return item(keyOf(need), `stack tight ${kind}`, head(open.agent), dialog(open));
  if (!job) return null;

  const dismiss = async () => void await post(path`console/jobs/${job.id}/dismiss`);
  return item(
    keyOf(need),
    `stack tight ${kind}`,
    head(job.owner ?? job.target, link(`job ${job.id}`, "jobs", job.id, "soft")),
    el("p", "soft", `${job.requester} asked: ${job.task}`),
    situation(job, kind === "failure" && action(thingOf(job), "Dismiss", dismiss)),
  );
}
