// The agents: a heat map, a search that narrows it, and the details of one.

import { Feed, read, readPages } from "./daemon.js";
import { empty, find, h, name, onClick, show } from "./dom.js";
import { count, duration, plural, relative } from "./format.js";
import { HeatMap, ramp } from "./heatmap.js";
import { meters, now } from "./overview.js";

const TYPING_PAUSE_MS = 200;
const MATCHES_LISTED = 8;
const MOST_TAGS = 40;

const searchBox = find("#agents input");
const map = new HeatMap(find("#map canvas"), find("#tip"), choose);
let agents = [];
let matches = null;
let searching = false;
let chosenId = null;

new Feed(
  async (signal) => {
    const pages = await readPages("loads", {}, signal);
    agents = pages.flatMap(({ ids, used }) => ids.map((id, index) => ({ id, used: used[index] })));
    draw();
  },
  { restMs: 1000 },
);

const search = new Feed(
  async (signal) => {
    const words = searchBox.value.trim();
    if (!words) return;
    matches = new Set((await readPages("search", { words }, signal)).flatMap((page) => page.ids));
    if (searching && matches.size === 1) choose([...matches][0]);
    searching = false;
    draw();
  },
  { restMs: 2000, restFactor: 50 },
);

const details = new Feed(
  async (signal) => {
    if (chosenId === null)
      return show(find("#agent"), agents.length > 0 && h("p.muted", "Click a square for details."));
    try {
      show(find("#agent"), describe(await read("agent", { id: chosenId }, signal)));
    } catch (trouble) {
      if (trouble.status !== 404) throw trouble;
      show(find("#agent"), empty("This agent has left", name(chosenId)));
    }
  },
  { restMs: 1000 },
);

show(find("#ramp"), ramp());
onClick(find("#matches"), "agent", choose);
searchBox.addEventListener("input", () => {
  searching = searchBox.value.trim() !== "";
  if (!searching) matches = null;
  search.refresh(TYPING_PAUSE_MS);
  choose(null);
});

function choose(id) {
  chosenId = id;
  details.refresh();
  draw();
}

function draw() {
  const shown = matches ? agents.filter((agent) => matches.has(agent.id)) : agents;
  find("#map").hidden = !shown.length;
  map.show(shown, chosenId);
  const all = plural(agents.length, "agent");
  const caption = matches ? `${count(shown.length)} of ${all}` : all;
  show(find("#agents-count"), searching ? "Searching…" : caption);
  show(find("#agents-empty"), !shown.length && nothingToShow());

  const listed = matches && shown.length > 1 ? shown.slice(0, MATCHES_LISTED) : [];
  const button = ({ id }) =>
    h("button", { "data-agent": id, "aria-pressed": String(id === chosenId) }, name(id));
  const more = listed.length && shown.length - listed.length;
  show(find("#matches"), listed.map(button), more > 0 && h("span.muted", `and ${count(more)} more`));
}

function nothingToShow() {
  if (!agents.length)
    return empty("No agents yet", "Start simulated ones with ", h("code", "apportion agents"), ".");
  if (searching) return empty("Searching…");
  return empty(
    "No agent matches",
    "Try part of an id or hostname, ",
    h("code", "rack:r1"),
    " or ",
    h("code", "draining"),
    ".",
  );
}

function describe(agent) {
  const tone = agent.state === "active" ? "good" : "bad";
  const facts = [
    agent.hostname !== agent.id && agent.hostname,
    plural(agent.tasks, "task"),
    plural(agent.offers, "offer"),
    agent.maintenance && maintenance(agent.maintenance),
  ];
  return [
    h("div.title", h("h3", name(agent.id)), h(`span.badge.${tone}`, agent.state)),
    h(
      "p.muted",
      facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", h("bdi", fact)]),
    ),
    meters(agent),
    h(
      "div.tags",
      agent.tags.slice(0, MOST_TAGS).map((tag) => h("code", name(tag))),
    ),
  ];
}

function maintenance(window) {
  const length = window.duration == null ? "with no end" : `for ${duration(window.duration)}`;
  return `maintenance ${window.start > now ? "begins" : "began"} ${relative(window.start, now)}, ${length}`;
}
