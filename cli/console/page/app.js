// @ts-check
// The frame: which view shows, the keys, and whether the hub is there.

import { agents, members } from "./agents.js";
import { el, explain, find } from "./dom.js";
import { get, pause, self } from "./hub.js";
import { jobs } from "./jobs.js";
import { mail, thread } from "./mail.js";
import { topics } from "./topics.js";

/** @type {Map<string, import("./hub.js").View>} */
const VIEWS = new Map(Object.entries({ agents, mail, topics, thread, jobs, members }));
const links = [...VIEWS.keys()].map((view, index) =>
  el(
    "a",
    { href: `#${view}` },
    view[0].toUpperCase() + view.slice(1),
    el("kbd", { ariaHidden: "true" }, String(index + 1)),
  )
);
let leaving = new AbortController();

function route() {
  const [wanted, name = ""] = location.hash.slice(1).split("/");
  const [view, page] = [VIEWS.has(wanted) ? wanted : "agents", el("div", "stack")];
  links.forEach((link) => link.ariaCurrent = link.hash === `#${view}` ? "page" : null);
  document.title = `${decodeURIComponent(name) || view} · termlink`;
  leaving.abort();
  leaving = new AbortController();
  find("main").replaceChildren(page);
  find("main").focus({ preventScroll: true });
  VIEWS.get(view)?.(page, leaving.signal, decodeURIComponent(name));
}

async function checkLink() {
  let problem;
  try {
    /** @type {{me: string, id: string, hub: string, problem: string | null}} */
    const status = await get("console/status");
    [self.address, self.id] = [status.me, status.id];
    find("#who").textContent = `${status.me} on ${status.hub}`;
    problem = status.problem && `Reconnecting: ${status.problem}. What you see may be out of date.`;
  } catch (error) {
    problem = explain(error);
  }
  find("#outage").hidden = !problem;
  if (problem && find("#outage").textContent !== problem) find("#outage").textContent = problem;
}

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key === "Escape" && !document.querySelector("dialog")) find("main").focus();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  links[Number(event.key) - 1]?.click();
  if (event.key === "/") {
    event.preventDefault();
    find("main").querySelector("input")?.focus();
  }
});

find("nav").append(...links);
await checkLink();
addEventListener("hashchange", route);
route();
for (;;) await pause().then(checkLink);
