// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
// Building the page. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties a class, or any properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children).map((child) => typeof child === "string" ? visible(child) : child));
  return element;
}

/** Spells out the characters that would hide or reorder text. @type {(text: string) => string} */
export const visible = (text) =>
  text.replace(/(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);

/** @type {(children: Child[]) => (Node | string)[]} */
export const present = (children) => children.flatMap((child) => child || []);

/** @type {(selector: string) => HTMLElement} */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(text: string, tone?: string) => HTMLElement} */
export const chip = (text, tone = "") => el("span", `chip ${tone}`, text);

/** @type {(text: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (text, onclick, className = "") => el("button", { type: "button", className, onclick }, text);

/** A tap this soon after a request has appeared was meant for what was there before. */
const SETTLING_MS = 700;

/** Holds back the buttons in `place` for a moment. @type {(place: HTMLElement) => HTMLElement} */
export function settle(place) {
  for (const one of place.querySelectorAll("button")) {
    one.disabled = true;
    setTimeout(() => one.disabled = false, SETTLING_MS);
  }
  return place;
}

/** @type {(text: string, view: string, name: string, className?: string) => HTMLElement} */
export const link = (text, view, name, className = "") =>
  el("a", { href: `#${view}/${encodeURIComponent(name)}`, className }, text);

/** @type {(name: string, type?: string) => HTMLInputElement} */
export const field = (name, type = "text") => el("input", { placeholder: name, ariaLabel: name, type });

/** @type {(submit: () => unknown, className: string, ...children: Child[]) => HTMLFormElement} */
export const form = (submit, className, ...children) =>
  el("form", { className, onsubmit: (event) => (event.preventDefault(), void submit()) }, ...children);

/** @type {(title: string, rows: Child[], ...beside: Child[]) => HTMLElement} */
export const card = (title, rows, ...beside) =>
  el("section", "card", el("div", "row", el("h2", "", title), ...beside), el("ul", "", ...rows));

/** @type {(text: string, command?: string) => HTMLElement} */
export const empty = (text, command) => el("p", "empty", text, command && el("code", "", command));

/** @type {(error: unknown) => string} */
export const explain = (error) => error instanceof Error ? error.message : String(error);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @type {(ms: number) => string} */
export const when = (ms) => (new Date(ms).toDateString() === new Date().toDateString() ? TIME : DATE).format(ms);

let toasts = 0;

/** @param {string} text */
export function toast(text) {
  const mine = ++toasts;
  find("#toast").textContent = text;
  setTimeout(() => mine === toasts && find("#toast").replaceChildren(), 5000);
}

/** @type {(error: unknown) => void} */
export const complain = (error) => toast(explain(error));
