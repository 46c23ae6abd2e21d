// Starts every panel, and says whether what they show is live.

import "./agents.js";
import "./frameworks.js";
import "./roles.js";
import "./shadow.js";
import "./work.js";
import { Feed } from "./daemon.js";
import { find, h, onClick, show } from "./dom.js";
import { duration } from "./format.js";
import { overview } from "./overview.js";

const FRESH_MS = 2000;
const TICK_MS = 250;
const REMEDIES = { 307: "Go to the leader", 401: "Sign in", 403: "Sign in again" };

let troubledSince = null;

function showStatus() {
  const trouble = Feed.all.find((feed) => feed.trouble)?.trouble;
  const silent = overview.age > FRESH_MS || !overview.loaded;
  troubledSince = trouble ? (troubledSince ?? new Date()) : null;
  const status = trouble ? (trouble.status === 0 ? "Unreachable" : "Not live") : silent ? "Waiting" : "Live";
  show(find("#status"), status);
  find("#status").className = `badge ${trouble ? "bad" : silent ? "warn" : "good"}`;
  document.title = trouble ? `${status} · Apportion` : "Apportion";
  document.body.classList.toggle("stale", Boolean(trouble));
  find("#trouble").hidden = !trouble;
  if (trouble) {
    const remedy = REMEDIES[trouble.status];
    const words = `${trouble.message} This page has been out of date since ${troubledSince.toLocaleTimeString()}. `;
    show(find("#trouble"), words, remedy && h("button", { "data-reload": "" }, remedy));
  }
}

/** A panel is as old as the oldest of its feeds. */
function showAges() {
  for (const [panel, feeds] of Map.groupBy(Feed.all, (feed) => feed.panel)) {
    const age = Math.max(...feeds.map((feed) => feed.age));
    for (const label of panel.querySelectorAll(".age")) {
      label.hidden = age <= FRESH_MS;
      show(label, !label.hidden && `${duration(Math.floor(age / 1000))} old`);
    }
  }
}

// Loading the page again is what takes the browser to the leader, or makes it ask for a password.
onClick(find("#trouble"), "reload", () => location.reload());
onClick(document.body, "close", (id) => find(`#${id}`).close());
setInterval(() => {
  showStatus();
  showAges();
}, TICK_MS);
Feed.refreshAll();
