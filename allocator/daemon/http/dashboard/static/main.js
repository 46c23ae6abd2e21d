// Starts every panel, and says whether what they show is live.

import "./agents.js";
import "./frameworks.js";
import "./overview.js";
import "./roles.js";
import { Feed } from "./daemon.js";
import { find, show } from "./dom.js";

let troubledSince = null;

Feed.onOutcome = () => {
  const trouble = Feed.all.find((feed) => feed.trouble)?.trouble;
  troubledSince = trouble ? (troubledSince ?? new Date()) : null;
  const status = !trouble ? "Live" : trouble.status === 0 ? "Unreachable" : "Not live";
  show(find("#status"), status);
  find("#status").className = `badge ${trouble ? "bad" : "good"}`;
  document.title = trouble ? `${status} · Apportion` : "Apportion";
  document.body.classList.toggle("stale", Boolean(trouble));
  find("#trouble").hidden = !trouble;
  if (trouble) {
    const since = troubledSince.toLocaleTimeString();
    show(find("#trouble"), `${trouble.message} This page has been out of date since ${since}.`);
  }
};

Feed.refreshAll();
