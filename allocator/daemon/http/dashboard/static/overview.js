// The top of the page: the clock, counts, resources and cycle time.

import { Feed, advanceClock, read } from "./daemon.js";
import { empty, find, h, show } from "./dom.js";
import { count, duration, plural, seconds } from "./format.js";
import { link } from "./links.js";
import { meters } from "./meters.js";

const POD_STATES = ["pending", "bound", "finished", "failed", "killed", "lost"];
const TASK_STATES = [
  ...["staging", "starting", "killing", "unreachable", "finished", "killed", "failed", "error"],
  ...["lost", "dropped", "gone", "gone_by_operator"],
];

// As last heard, for the other panels. `now` is the allocator's time.
export let now = 0;
export let capacity = {};
export let anyPods = false;
export let anyCompared = false;
let startedAt = null;
let stepFailedAt = null;

export const overview = new Feed(
  find("#overview"),
  async (signal) => {
    const { summary, clock, pods, compared, cycles, started_at: start } = await read("overview", {}, signal);
    // Whatever made a step fail is over once the daemon is back, has started anew or has moved its clock.
    const movedOn = stepFailedAt !== null && clock.now !== stepFailedAt;
    if (overview.trouble || start !== startedAt || movedOn) find("#step-trouble").hidden = true;
    stepFailedAt = find("#step-trouble").hidden ? null : clock.now;
    [now, startedAt, capacity] = [clock.now, start, summary.total];
    [anyPods, anyCompared] = [Object.values(pods).some(Boolean), compared > 0];
    showClock(clock);
    find("#holding-back").hidden = !summary.holding_back;
    show(find("#counts"), tiles(summary, pods));
    show(find("#meters"), meters(summary) || empty("No resources", "They appear as agents register."));
    showCycles(cycles);
  },
  { restFactor: 1 },
);

function showClock(clock) {
  const interval = seconds(clock.allocation_interval);
  show(
    find("#clock"),
    clock.manual ? ["Manual clock at ", h("b", seconds(now))] : `A cycle every ${interval}`,
  );
  find("#step").hidden = !clock.manual;
  find("#step-seconds").defaultValue ||= clock.allocation_interval;
}

find("#step").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [form, banner] = [event.target, find("#step-trouble")];
  // Disabling the button instead would take the keyboard's focus from it.
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    await advanceClock(find("#step-seconds").valueAsNumber);
    banner.hidden = true;
  } catch (trouble) {
    show(banner, `The step failed. ${trouble.message}`);
    [banner.hidden, stepFailedAt] = [false, null];
  }
  form.ariaBusy = null;
  Feed.refreshAll();
});

function tiles({ gauges, counters, tasks }, pods) {
  const inStates = (panel, counts, states = Object.keys(counts)) =>
    states.map((state) => counts[state] > 0 && link(panel, state, `${count(counts[state])} ${state}`));
  const counted = (word) => counters[word] > 0 && h("span", `${count(counters[word])} ${word}`);
  const agents = {
    active: gauges.agents_active,
    deactivated: gauges.agents_connected - gauges.agents_active,
    disconnected: gauges.agents - gauges.agents_connected,
    unreachable: gauges.agents_unreachable,
  };
  const connected = gauges.frameworks_connected;
  const frameworks = { connected, disconnected: gauges.frameworks - connected };
  const evictions = counters.evictions > 0 && link("pods", "evicted", plural(counters.evictions, "eviction"));
  const backfills = counters.backfills > 0 && h("span", plural(counters.backfills, "backfill"));
  return [
    tile("Agents", gauges.agents + agents.unreachable, ["agents", ""], inStates("agents", agents)),
    tile("Frameworks", gauges.frameworks, ["frameworks", ""], inStates("frameworks", frameworks)),
    tile("Tasks running", tasks.running, ["tasks", "running"], inStates("tasks", tasks, TASK_STATES)),
    anyPods && tile("Pods running", pods.running, ["pods", "running"], inStates("pods", pods, POD_STATES)),
    counters.nominations > 0 &&
      tile("Nominations", gauges.nominations, ["pods", "nominated"], [evictions, backfills]),
    tile("Offers outstanding", gauges.offers, ["offers", ""], ["accepted", "declined"].map(counted)),
  ];
}

function tile(title, number, target, parts) {
  return h(
    "div.card.tile",
    { "data-key": title },
    h("h2", title),
    link(...target, h("b", count(number))),
    h("p.parts", parts),
  );
}

function showCycles(cycles) {
  if (!cycles.length) {
    show(find("#cycle-figures"));
    show(find("#cycle-chart"), empty("No cycles yet", "One runs when there is something to offer."));
    return;
  }
  const ordered = cycles.toSorted((a, b) => a - b);
  const median = (ordered[(ordered.length - 1) >> 1] + ordered[ordered.length >> 1]) / 2;
  const figures = { last: cycles.at(-1), median, longest: ordered.at(-1) };
  const column = (time) =>
    h("span", { style: `height:${(100 * time) / figures.longest}%`, title: duration(time) });
  show(
    find("#cycle-figures"),
    Object.entries(figures).map(([word, time]) => [word, h("b", duration(time))]),
  );
  show(
    find("#cycle-chart"),
    h("div.columns", { role: "img", "aria-label": `The last ${cycles.length} cycles` }, cycles.map(column)),
  );
}
