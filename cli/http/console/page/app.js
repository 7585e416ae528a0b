// @ts-check
// The frame: which view shows, the counts, the keys, and whether the hub is there.

import { agents, members } from "./agents.js";
import { el, empty, explain, find, toast } from "./dom.js";
import { get, pause, self, SignedOut, signIn } from "./hub.js";
import { jobs } from "./jobs.js";
import { log, oneMessage, search } from "./log.js";
import { loadNeeds, needs } from "./needs.js";
import { claims, notes } from "./repositories.js";
import { threads } from "./threads.js";
import { topics } from "./topics.js";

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

const links = LISTED.map(([word, label], index) =>
  el("a", { href: `#${word}`, title: `Key: ${(index + 1) % 10}` }, label, el("span", "count"))
);
let leaving = new AbortController();
let heading = "";
let waiting = 0;

function route() {
  const [wanted, encoded = ""] = location.hash.slice(1).split("/");
  const name = decodeURIComponent(encoded);
  const [word, label, view] = VIEWS.find(([word]) => word === wanted) ?? VIEWS[0];
  links.forEach((link) => link.ariaCurrent = link.hash === `#${word}` ? "page" : null);
  heading = name || label;
  showTitle();

  leaving.abort();
  leaving = new AbortController();
  const page = el("div", "stack");
  find("main").replaceChildren(page);
  find("main").focus({ preventScroll: true });
  view(page, leaving.signal, name);
}

function showTitle() {
  document.title = `${waiting ? `(${waiting}) ` : ""}${heading} · termlink`;
}

/** @type {(word: string, count: number) => void} */
function showCount(word, count) {
  find(`nav a[href="#${word}"] .count`).textContent = count ? String(count) : "";
}

/** Returns whether this browser is signed in. */
async function checkLink() {
  let problem;
  try {
    /** @type {{me: string, id: string, hub: string, problem: string | null}} */
    const status = await get("console/status");
    self.address = status.me;
    self.id = status.id;
    find("#who").textContent = `${status.me} on ${status.hub}`;
    problem = status.problem && `Reconnecting: ${status.problem}. What you see may be out of date.`;
  } catch (error) {
    if (error instanceof SignedOut) return showSignedOut(error);
    problem = explain(error);
  }

  find("#outage").hidden = !problem;
  if (problem && find("#outage").textContent !== problem) find("#outage").textContent = problem;
  return true;
}

/** @param {SignedOut} error */
function showSignedOut(error) {
  leaving.abort();
  find("nav").hidden = true;
  find("#who").textContent = "";
  find("main").replaceChildren(el("h1", "", "Not signed in"), empty(error.message));
  return false;
}

async function keepCounts() {
  while (!find("nav").hidden) {
    // The bar at the top says so if the hub is away.
    const found = await loadNeeds().catch(() => null);
    if (found) {
      waiting = found.items.length;
      showCount("needs", waiting);
      showCount("jobs", found.active_jobs);
      showTitle();
    }
    await pause();
  }
}

/** Signs this browser in if its address is a pairing link, and takes the code out of its history. */
async function usePairingLink() {
  if (!location.hash.startsWith("#pair/")) return;
  const code = location.hash.slice("#pair/".length);
  history.replaceState(null, "", "#needs");
  await signIn(code).then(() => toast("This browser is signed in"), (error) => toast(explain(error)));
}

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key === "Escape" && !document.querySelector("dialog")) find("main").focus();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^\d$/.test(event.key)) links.at(Number(event.key) - 1)?.click();
  if (event.key === "/") {
    event.preventDefault();
    find("main").querySelector("input")?.focus();
  }
});
addEventListener("hashchange", () => {
  if (location.hash.startsWith("#pair/") || find("nav").hidden) location.reload();
  else route();
});

find("nav").append(...links);
await usePairingLink();
if (await checkLink()) {
  route();
  keepCounts();
  do await pause(); while (await checkLink());
}
