// The agents: a heat map, a search that narrows it, and the details of one.

import { ago, ownerLink } from "./columns.js";
import { Feed, TYPING_PAUSE_MS, read } from "./daemon.js";
import { badge, empty, find, firstFew, h, name, onClick, show } from "./dom.js";
import { amounts, count, duration, plural, relative } from "./format.js";
import { HeatMap, ramp } from "./heatmap.js";
import { link, offerPanel } from "./links.js";
import { logsButton } from "./logs.js";
import { meters } from "./meters.js";
import { now } from "./overview.js";
import { term } from "./search.js";

const MATCHES_AT_A_TIME = 12;
const MOST_TAGS = 20;

const [section, searchBox] = [find("#agents"), find("#agents input")];
const map = new HeatMap(find("#map canvas"), find("#tip"), choose);
let agents = [];
let matches = null;
let matchesListed = MATCHES_AT_A_TIME;
let searching = false;
let chosenId = null;

new Feed(section, async (signal) => {
  const { ids, used } = await read("loads", {}, signal);
  agents = ids.map((id, index) => ({ id, used: used[index] }));
  draw();
});

const search = new Feed(
  section,
  async (signal) => {
    const words = searchBox.value.trim();
    if (!words) return;
    matches = new Set((await read("search", { words }, signal)).ids);
    if (searching && matches.size === 1) choose([...matches][0]);
    searching = false;
    draw();
  },
  { restFactor: 50 },
);

const details = new Feed(section, async (signal) => {
  if (chosenId === null)
    return show(find("#agent"), agents.length > 0 && h("p.muted", "Click a square for details."));
  try {
    show(find("#agent"), describe(await read("agent", { id: chosenId }, signal)));
  } catch (trouble) {
    if (trouble.status !== 404) throw trouble;
    show(find("#agent"), empty("This agent has left", name(chosenId)));
  }
});

show(find("#ramp"), ramp());
onClick(find("#matches"), "agent", choose);
onClick(find("#matches"), "more", () => {
  matchesListed *= 4;
  draw();
});
searchBox.addEventListener("input", () => lookFor(searchBox.value, TYPING_PAUSE_MS));
offerPanel("agents", section, lookFor);
offerPanel("agent", find("#agent"), choose);

function lookFor(words, afterMs = 0) {
  if (searchBox.value !== words) searchBox.value = words;
  searching = words.trim() !== "";
  if (!searching) matches = null;
  matchesListed = MATCHES_AT_A_TIME;
  search.refresh(afterMs);
  choose(null);
}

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

  const listed = matches && shown.length > 1 ? shown.slice(0, matchesListed) : [];
  const button = ({ id }) =>
    h("button", { "data-key": id, "data-agent": id, "aria-pressed": String(id === chosenId) }, name(id));
  const more = listed.length && shown.length - listed.length;
  show(
    find("#matches"),
    listed.map(button),
    more > 0 && h("button.link", { "data-more": "" }, `and ${count(more)} more`),
  );
}

function nothingToShow() {
  if (!agents.length)
    return empty("No agents yet", "Start simulated ones with ", h("code", "apportion agents"), ".");
  if (searching) return empty("Searching…");
  return empty(
    "No agent matches",
    "Try part of a name, ",
    h("code", "rack:r1"),
    " or ",
    h("code", "draining"),
    ".",
  );
}

function describe(agent) {
  const { id, tasks, offers = [], task_count: taskCount, offer_count: offerCount } = agent;
  const here = term("agent", id);
  const unreachable = "since" in agent;
  const facts = [
    agent.hostname !== id && name(agent.hostname),
    unreachable
      ? [h("span", `timed out ${ago(agent.since)}`), link("tasks", `unreachable ${here}`, "its tasks")]
      : [link("tasks", here, plural(taskCount, "task")), link("offers", here, plural(offerCount, "offer"))],
    agent.maintenance && h("span", maintenance(agent.maintenance)),
  ];
  const left = taskCount + offerCount - tasks.length - offers.length;
  return [
    h(
      "div.title",
      h("h3", name(id)),
      agent.states.map((state) => badge(state)),
    ),
    h("p.muted.parts", facts),
    !unreachable && meters(agent),
    h(
      "ul.tenants",
      tasks.map(tenant),
      offers.map(offeree),
      left > 0 && h("li.muted", `and ${count(left)} more, under the counts above`),
    ),
    h(
      "div.tags",
      firstFew(
        agent.tags.map((tag) => h("code", name(tag))),
        MOST_TAGS,
      ),
    ),
  ];
}

function tenant(task) {
  const whose = [ownerLink(task), " in ", name(task.role), `: ${amounts(task.resources)}`];
  const what = h("div", name(task.id), " ", badge(task.state), h("div.muted", whose));
  return h("li", { "data-key": task.serial }, what, logsButton(task.framework, task.id));
}

function offeree(offer) {
  const whose = ["On offer to ", ownerLink(offer), " in ", name(offer.role), `: ${amounts(offer.resources)}`];
  return h("li.muted", { "data-key": `offer ${offer.framework} ${offer.id}` }, h("div", whose));
}

function maintenance(window) {
  const length = window.duration == null ? "with no end" : `for ${duration(window.duration)}`;
  return `maintenance ${window.start > now ? "begins" : "began"} ${relative(window.start, now)}, ${length}`;
}
