// @ts-check
// Buttons that change something on the hub. Each thing takes one action at a time, which shows until it has ended.

import { el, redraw } from "./dom.js";
import { refresh } from "./hub.js";
import { complain, toast } from "./parts.js";

/** By the thing that is acted on: the label of its pending action. @type {Map<string, string>} */
const pending = new Map();

/**
 * @param {string} thing what it acts on, such as one request
 * @param {string} label
 * @param {() => Promise<string | void>} work may give what to tell the user
 * @param {string} [className]
 */
export function action(thing, label, work, className = "") {
  const onclick = async () => {
    if (pending.has(thing)) return;
    pending.set(thing, label);
    redraw();
    await work().then((news) => news && toast(news), complain);
    pending.delete(thing);
    refresh();
    redraw();
  };

  const isBusy = pending.get(thing) === label;
  const state = { "aria-disabled": pending.has(thing) || undefined, "aria-busy": isBusy || undefined };
  const button = el("button", { type: "button", className, onclick, ...state }, label);
  return el("span", { key: `${thing} ${label}`, className: "guard", role: "group" }, button);
}

/** @type {(thing: string, whom?: string) => import("./dom.js").Child} */
export const progress = (thing, whom = "the hub") => pending.has(thing) && el("span", "soft", `Waiting for ${whom}…`);

/** Does `work` under the same key until it has succeeded, so that a repeat does nothing twice, also after a reload.
 * @type {<T>(thing: string, work: (key: string) => Promise<T>) => Promise<T>} */
export async function once(thing, work) {
  const key = sessionStorage.getItem(`once ${thing}`) ?? crypto.randomUUID();
  sessionStorage.setItem(`once ${thing}`, key);
  const result = await work(key);
  sessionStorage.removeItem(`once ${thing}`);
  return result;
}
