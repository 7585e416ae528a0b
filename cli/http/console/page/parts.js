// @ts-check
// The small parts that all views are made of.

import { el, find, redraw, visible } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./dom.js").Shape} Shape */

/** @type {(text: string, tone?: string) => Shape} */
export const chip = (text, tone = "") => el("span", `chip ${tone}`, text);

/** A button that changes only what is shown. @type {(text: string, press: () => unknown, className?: string) => Shape} */
export const button = (text, press, className = "") =>
  el("button", { type: "button", className, onclick: () => (press(), redraw()) }, text);

/** @type {(view: string, name: string) => string} */
export const address = (view, name) => `#${view}/${encodeURIComponent(name)}`;

/** @type {(text: string, view: string, name: string, className?: string) => Shape} */
export const link = (text, view, name, className = "") => el("a", { href: address(view, name), className }, text);

/** A field of a filter, which keeps its text in `values`.
 * @type {(label: string, values: Record<string, string>, name: string, more?: import("./dom.js").Properties) => Shape} */
export const field = (label, values, name, more = {}) =>
  el("input", {
    placeholder: label,
    "aria-label": label,
    autocapitalize: "none",
    value: values[name],
    oninput: (/** @type {Event} */ event) => (values[name] = valueOf(event), redraw()),
    ...more,
  });

/** @type {(event: Event) => string} */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/** @type {(submit: () => unknown, className: string, ...children: Child[]) => Shape} */
export const form = (submit, className, ...children) =>
  el("form", {
    className,
    onsubmit: (/** @type {Event} */ event) => (event.preventDefault(), submit(), redraw()),
    onkeydown: (/** @type {KeyboardEvent} */ { key, ctrlKey, metaKey, currentTarget }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) /** @type {HTMLFormElement} */ (currentTarget).requestSubmit();
    },
  }, ...children);

/** @type {(title: string, ...beside: Child[]) => Shape} */
export const heading = (title, ...beside) => el("div", "row heading", el("h1", "", title), ...beside);

/** @type {(key: string, className: string, ...children: Child[]) => Shape} */
export const item = (key, className, ...children) => el("li", { key, className }, ...children);

/** @type {(title: string, rows: Child[], ...beside: Child[]) => Shape} */
export const card = (title, rows, ...beside) =>
  el("section", { key: title, className: "card" }, el("div", "row", el("h2", "", title), beside), el("ul", "", rows));

/** @type {(text: string, command?: string) => Shape} */
export const empty = (text, command) => el("p", "empty", text, command && el("code", "", command));

/** @type {(text: Child, className?: string) => Shape} */
export const soft = (text, className = "") => el("span", `soft ${className}`, text);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @type {(ms: number) => string} */
export const when = (ms) => (new Date(ms).toDateString() === new Date().toDateString() ? TIME : DATE).format(ms);

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @type {(error: unknown) => string} */
export const explain = (error) => error instanceof Error ? error.message : String(error);

let toasts = 0;

/** @type {(text: string, ms?: number) => void} */
export function toast(text, ms = 5000) {
  const mine = ++toasts;
  find("#toast").textContent = visible(text);
  setTimeout(() => mine === toasts && find("#toast").replaceChildren(), ms);
}

/** @type {(error: unknown) => void} */
export const complain = (error) => toast(explain(error), 15_000);
