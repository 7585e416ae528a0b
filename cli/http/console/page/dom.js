// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
// Drawing. A view describes its elements, and only what differs from the page is changed. So focus, selection and
// scrolling survive. Strings only ever become text nodes.

/**
 * @typedef {{tag: string, properties: Properties, children: Child[]}} Shape
 * @typedef {Record<string, unknown>} Properties `key` tells an item from its siblings. A name with a dash is an attribute.
 * @typedef {Shape | string | false | null | undefined | Children} Child
 * @typedef {{[index: number]: Child, length: number, map: unknown}} Children an array, which JSDoc cannot nest in itself
 */

/** @type {(tag: string, classOrProperties: string | Properties, ...children: Child[]) => Shape} */
export const el = (tag, given, ...children) => ({
  tag,
  properties: typeof given === "string" ? (given ? { className: given } : {}) : given,
  children,
});

/** @type {(selector: string) => HTMLElement} */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** Line ends, and the marks that emoji and scripts such as Persian need, hide nothing. */
const HARMLESS =
  /[\t\n]|\r\n|(?<=\p{Emoji})\ufe0f|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d|(?<=\P{ASCII})(?<=[\p{L}\p{M}])[\u200c\u200d]/u;
const HIDING = new RegExp(`(?!${HARMLESS.source})[\\p{Cc}\\p{Default_Ignorable_Code_Point}\\u2028\\u2029]`, "gu");

/** Spells out the characters that would hide or reorder text. @type {(text: string) => string} */
export const visible = (text) => text.replace(HIDING, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);

/** What each node was last drawn from. @type {WeakMap<Node, {key: string, shape: Shape | string}>} */
const drawn = new WeakMap();

/** Makes `parent` hold `children`. @type {(parent: Element, children: Child[]) => void} */
export function patch(parent, children) {
  const wanted = new Map(keyed(children, ""));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (key && wanted.has(key)) kept.set(key, node);
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [key, shape] of wanted) {
    const node = kept.get(key) ?? (typeof shape === "string" ? new Text() : document.createElement(shape.tag));
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, drawn.get(node)?.shape, shape);
    drawn.set(node, { key, shape });
  }
}

/** A child without a key is known by its place, for which absent children count too.
 * @type {(children: Child[], place: string) => [string, Shape | string][]} */
function keyed(children, place) {
  return children.flatMap((child, index) => {
    if (!child) return [];
    if (Array.isArray(child)) return keyed(child, `${place}${index}.`);
    const shape = /** @type {Shape | string} */ (child);
    if (typeof shape === "string") return [[`${place}${index}`, shape]];
    return [[`${shape.tag} ${shape.properties.key ?? `at ${place}${index}`}`, shape]];
  });
}

/** @type {(node: Node, before: Shape | string | undefined, shape: Shape | string) => void} */
function update(node, before, shape) {
  if (before === shape) return;
  if (typeof shape === "string") return setText(/** @type {Text} */ (node), visible(shape));

  const element = /** @type {HTMLInputElement} */ (node);
  const old = typeof before === "object" ? before.properties : {};
  patch(element, shape.children);
  for (const name of Object.keys({ ...old, ...shape.properties })) {
    const value = shape.properties[name];
    if (name === "key" || value === (name === "value" ? element.value : old[name])) continue;
    if (!name.includes("-")) Reflect.set(element, name, value ?? "");
    else if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
}

/** Text that only grows keeps its selection. @type {(node: Text, text: string) => void} */
function setText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

let drawPage = () => {};
let isDue = false;

/** @param {() => void} draw patches the whole page */
export const drawWith = (draw) => void (drawPage = draw);

/** Has the page drawn again, once the running code has made all its changes. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => isDue && drawNow());
}

export function drawNow() {
  isDue = false;
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const places = new Map(guarded().map((button) => [button, placeOf(button)]));
  const scrollers = [document.documentElement, ...document.querySelectorAll(".scroller")].map(holdStill);

  drawPage();

  scrollers.forEach((restore) => restore());
  // Focus never passes to a neighbour, on which the next Enter would act.
  if (document.activeElement === document.body && focused !== document.body) {
    (focused.isConnected ? focused : find("main")).focus({ preventScroll: true });
  }
  guarded().filter((button) => places.get(button) !== placeOf(button)).forEach(settle);
}

/** Notes what the reader looks at in `scroller`, and returns what puts that back. @param {Element} scroller */
function holdStill(scroller) {
  const isPage = scroller === document.documentElement;
  if (scroller.hasAttribute("data-follows") && isAtEnd(scroller) && !hasSelectionIn(scroller)) {
    return () => void (scroller.scrollTop = scroller.scrollHeight);
  }

  const edge = () => isPage ? 0 : scroller.getBoundingClientRect().top;
  const top = (/** @type {Element} */ item) => item.getBoundingClientRect().top - edge();
  const items = [...scroller.querySelectorAll(isPage ? "main li:not(.scroller li)" : "li")];
  const inView = items.filter((item) => top(item) + item.clientHeight > 0 && top(item) < scroller.clientHeight);
  const inUse = inView.filter((item) => item.matches(":focus-within, :hover"));
  const anchors = [...inUse, ...isPage && !scroller.scrollTop ? [] : inView].map((item) => ({ item, was: top(item) }));
  return () => {
    const anchor = anchors.find(({ item }) => item.isConnected);
    if (anchor && top(anchor.item) !== anchor.was) scroller.scrollTop += top(anchor.item) - anchor.was;
  };
}

/** @type {(scroller: Element) => boolean} */
export const isAtEnd = (scroller) => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;

/** @type {(element: Element) => boolean} */
export const hasSelectionIn = (element) =>
  getSelection()?.type === "Range" && element.contains(getSelection()?.anchorNode ?? null);

/** A tap this soon after a button has come or moved was meant for what was there before. */
const SETTLING_MS = 700;
/** @type {WeakMap<Element, ReturnType<typeof setTimeout>>} */
const settling = new WeakMap();

/** The buttons that act at once. Each is inside a `.guard`, which holds it back while it settles. */
const guarded = () => [...document.querySelectorAll(".guard")];

/** @param {Element} guard */
function placeOf(guard) {
  const { left, top } = guard.getBoundingClientRect();
  return `${Math.round(left / 4)} ${Math.round(top / 4)}`;
}

/** @param {Element} guard */
function settle(guard) {
  clearTimeout(settling.get(guard));
  guard.ariaDisabled = "true";
  settling.set(guard, setTimeout(() => guard.ariaDisabled = null, SETTLING_MS));
}

// Unlike `disabled`, this leaves the focus where it is.
document.addEventListener("click", (event) => {
  if (event.target instanceof Element && event.target.closest("[aria-disabled=true]")) {
    event.stopPropagation();
    event.preventDefault();
  }
}, { capture: true });
