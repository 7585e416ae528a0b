// @ts-check
// The frame: which view shows, the navigation, the keys, and whether the hub is there.

import { agents, members } from "./agents.js";
import { drawDialog } from "./composer.js";
import { drawNow, drawWith, el, find, patch, redraw } from "./dom.js";
import { watchFleet } from "./fleet.js";
import { get, pause, refresh, Refusal, self, signIn } from "./hub.js";
import { jobs } from "./jobs.js";
import { log, search } from "./log.js";
import { needs, waiting, watchNeeds } from "./needs.js";
import { complain, empty, explain, heading, toast } from "./parts.js";
import { claims, notes } from "./repositories.js";
import { threads } from "./threads.js";
import { oneMessage, topics } from "./topics.js";

/** The views in the navigation, by the word in their address. @type {[string, string, import("./hub.js").View][]} */
const LISTED = [
  ["needs", "Needs you", needs],
  ["agents", "Agents", agents],
  ["jobs", "Jobs", jobs],
  ["log", "Log", log],
  ["topics", "Topics", topics],
  ["thread", "Threads", threads],
  ["search", "Search", search],
  ["claims", "Claims", claims],
  ["notes", "Notes", notes],
  ["members", "Members", members],
];
/** @type {typeof LISTED} */
const VIEWS = [...LISTED, ["message", "Message", oneMessage]];
/** How many of them a phone shows outside its menu. */
const AT_HAND = 4;

/** @typedef {{word: string, title: string, draw: () => import("./dom.js").Child}} Page */

/** Ends when this browser, or its host, is shut out. */
const session = new AbortController();
let leaving = new AbortController();
/** @type {Page} */
let page = notice("Connecting", "Waiting for the hub…");
let hasBegun = false;
let visits = 0;
let isMenuOpen = false;

/** @type {(title: string, text: string) => Page} */
function notice(title, text) {
  return { word: "", title, draw: () => [heading(title), empty(text)] };
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  visit(pageAt(location.hash.slice(1) || "needs", leaving.signal));
}

/** @type {(place: string, signal: AbortSignal) => Page} */
function pageAt(place, signal) {
  const [wanted, encoded = ""] = place.split("/");
  const [word, label, view] = VIEWS.find(([word]) => word === wanted) ?? [];
  const name = decoded(encoded);
  if (!word || !label || !view || name === null) {
    return notice("No such page", "This address leads nowhere. It may have been cut or mistyped.");
  }
  const isNamed = name && ["jobs", "topics", "thread"].includes(word);
  return { word, title: isNamed ? name : label, draw: view(signal, name) };
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

/** @param {Page} next */
function visit(next) {
  [page, isMenuOpen] = [next, false];
  visits++;
  scrollTo(0, 0);
  drawNow();
  find("main").focus({ preventScroll: true });
}

function draw() {
  const isIn = hasBegun && !session.signal.aborted;
  const count = isIn ? waiting.data?.items.length : 0;
  document.title = `${count ? `(${count}${waiting.data?.more ? "+" : ""}) ` : ""}${page.title} · termlink`;

  const brand = el("p", "brand", el("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "termlink");
  const who = isIn && el("p", { id: "who" }, el("strong", "", self.address), el("span", "wide", ` on ${self.hub}`));
  patch(find("body > header"), [brand, isIn && navigation(), who]);
  patch(find("main"), [el("div", { key: visits, className: "stack" }, page.draw())]);
  patch(find("#outage"), [self.outage]);
  find("#outage").hidden = !self.outage;
  drawDialog();
}

function navigation() {
  /** @type {Record<string, number | undefined>} */
  const counts = { needs: waiting.data?.items.length, jobs: waiting.data?.active_jobs };
  const links = LISTED.map(([word, label], index) =>
    el(
      "a",
      {
        href: `#${word}`,
        title: `Key: ${(index + 1) % 10}`,
        "aria-current": word === page.word ? "page" : undefined,
      },
      label,
      !!counts[word] && el("span", "count", String(counts[word])),
    )
  );
  const onclick = () => (isMenuOpen = !isMenuOpen, redraw());
  return el(
    "nav",
    { "aria-label": "Views" },
    links.slice(0, AT_HAND),
    el("button", { type: "button", "aria-expanded": isMenuOpen, onclick }, "More"),
    el("div", "menu", links.slice(AT_HAND)),
  );
}

/** How long the hub, and then the console's process, may take before the page says that they hang. */
const [HUB_PATIENCE, CONSOLE_PATIENCE_MS] = ["5s", 15_000];

async function checkLink() {
  const wasAway = !!self.outage;
  try {
    /** @type {{me: string, id: string, hub: string, hosts: string[], owned: string[],
     *   problem: {code: string, message: string} | null}} */
    const status = await get("console/status", { timeout: HUB_PATIENCE }, AbortSignal.timeout(CONSOLE_PATIENCE_MS));
    const { me: address, id, hub, hosts, owned, problem } = status;
    if (problem && ["revoked", "retired", "not_enrolled"].includes(problem.code)) {
      return shutOut("No longer a member", `${problem.message}. Ask an admin for an invite, and join again.`);
    }
    Object.assign(self, { address, id, hub }, !problem && { hosts, owned });
    self.outage = problem ? `The hub does not answer: ${problem.message}. What you see may be out of date.` : "";
  } catch (error) {
    if (error instanceof Refusal && error.code === "unauthorized") return shutOut("Not signed in", error.message);
    self.outage = explain(error);
  }
  if (wasAway && !self.outage) refresh();
  redraw();
}

/** @type {(title: string, text: string) => void} */
function shutOut(title, text) {
  session.abort();
  leaving.abort();
  self.outage = "";
  visit(notice(title, text));
}

/** Signs this browser in if its address is a pairing link, and takes the code out of its history. */
async function usePairingLink() {
  if (!location.hash.startsWith("#pair/")) return;
  const code = location.hash.slice("#pair/".length);
  history.replaceState(null, "", "#needs");
  await signIn(code).then(() => toast("This browser is signed in"), complain);
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) {
    find("main").focus({ preventScroll: true });
    isMenuOpen = false;
    redraw();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^\d$/.test(event.key)) location.hash = LISTED[(Number(event.key) + 9) % 10][0];
  if (event.key === "/") {
    event.preventDefault();
    find("main").querySelector("input")?.focus();
  }
});
// A link to the address that is shown already changes no hash, but its reader may have moved on from there.
document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")?.href === location.href) route();
});
addEventListener("hashchange", () => {
  if (location.hash.startsWith("#pair/") || session.signal.aborted) location.reload();
  else if (hasBegun) route();
});

drawWith(draw);
await usePairingLink();
for (; !session.signal.aborted; await pause()) {
  await checkLink();
  if (hasBegun || !self.address || session.signal.aborted) continue;
  hasBegun = true;
  watchFleet(session.signal);
  watchNeeds(session.signal);
  route();
}
