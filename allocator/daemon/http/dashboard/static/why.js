// Why a framework is getting nothing. The answer looks at every agent, so it is fetched only when asked for.

import { read } from "./daemon.js";
import { bar, empty, find, h, name, show } from "./dom.js";
import { count, plural, relative } from "./format.js";

const MOST_ROLES = 50;
const MOST_OBSTACLES = 20;

const dialog = find("#why");
let asking = new AbortController();
let frameworkId;

export function askWhy(id, title) {
  frameworkId = id;
  show(find("#why-title"), "What stands between ", name(title), " and an offer");
  show(find("#why-answer"), h("p.muted", "Asking the allocator…"));
  dialog.showModal();
  ask();
}

find("#why-again").addEventListener("click", ask);
find("#why-close").addEventListener("click", () => dialog.close());

async function ask() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const answer = await read("why", { framework: frameworkId }, signal).then(explain, (trouble) =>
    empty("No answer", trouble.message),
  );
  if (!signal.aborted) show(find("#why-answer"), answer);
}

function explain({ roles, agents, now }) {
  if (!roles.length) return empty("It has no roles", "Offers are only made to a framework in a role.");
  if (!agents) return empty("There are no agents", "So there is nothing to offer.");
  return [
    roles.slice(0, MOST_ROLES).map((role) => explainRole(role, agents, now)),
    roles.length > MOST_ROLES && leftOut(plural(roles.length - MOST_ROLES, "more role")),
  ];
}

function explainRole(role, agents, now) {
  const place =
    role.place === null ? "Not in line" : `Number ${count(role.place)} of ${count(role.contenders)} in line`;
  const offered =
    role.last_offer === null ? "Never offered anything" : `Last offer ${relative(role.last_offer, now)}`;
  const line = (kind, number, ...words) => [
    h("b.number", plural(number, "agent")),
    bar([[kind, number / agents]]),
    h("span", words),
  ];
  const obstacles = role.obstacles.toSorted((a, b) => b.agents - a.agents);
  return h(
    "section",
    h("h3", "In role ", name(role.role)),
    h("p.muted", `${place} for offers. ${offered}.`),
    h(
      "div.reasons",
      role.available > 0 && line("used", role.available, "would be offered to it, if nobody ahead took them"),
      obstacles
        .slice(0, MOST_OBSTACLES)
        .map((obstacle) => line("capped", obstacle.agents, h("bdi", obstacle.text), times(obstacle, now))),
    ),
    obstacles.length > MOST_OBSTACLES && leftOut(plural(obstacles.length - MOST_OBSTACLES, "more obstacle")),
  );
}

function times({ since, until }, now) {
  const parts = [
    since !== null && `began ${relative(since, now)}`,
    until !== null && `ends ${relative(until, now)}`,
  ];
  return parts.some(Boolean) && h("span.muted", ` (${parts.filter(Boolean).join(", ")})`);
}

function leftOut(what) {
  return h("p.muted", h("code", "apportion why"), ` lists ${what}.`);
}
