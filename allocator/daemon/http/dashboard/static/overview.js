// The top of the page: the clock, counts, resources and cycle time.

import { Feed, advanceClock, read } from "./daemon.js";
import { bar, empty, find, h, name, show } from "./dom.js";
import { amount, amountIn, count, duration, label, percent, resourceNames, seconds } from "./format.js";

const MOST_METERS = 8;

/** The allocator's time, as last heard. */
export let now = 0;

new Feed(
  async (signal) => {
    const { summary, clock, pods, cycles } = await read("overview", {}, signal);
    now = clock.now;
    showClock(clock);
    find("#holding-back").hidden = !summary.holding_back;
    show(find("#counts"), tiles(summary, pods));
    show(find("#meters"), meters(summary) || empty("No resources", "They appear as agents register."));
    showCycles(cycles);
  },
  { restMs: 1000, restFactor: 1 },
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
    banner.hidden = false;
  }
  form.ariaBusy = null;
  Feed.refreshAll();
});

function tiles({ gauges, counters, tasks }, pods) {
  const sum = (counts, ...states) => states.reduce((total, state) => total + (counts[state] ?? 0), 0);
  const anyPods = Object.values(pods).some(Boolean);
  return [
    tile("Agents", gauges.agents, {
      active: gauges.agents_active,
      deactivated: gauges.agents_connected - gauges.agents_active,
      disconnected: gauges.agents - gauges.agents_connected,
    }),
    tile("Frameworks", gauges.frameworks, {
      connected: gauges.frameworks_connected,
      disconnected: gauges.frameworks - gauges.frameworks_connected,
    }),
    tile("Tasks running", tasks.running, {
      starting: sum(tasks, "staging", "starting"),
      finished: tasks.finished,
      killed: tasks.killed,
      failed: sum(tasks, "failed", "error"),
      lost: sum(tasks, "lost", "dropped", "gone", "unreachable"),
    }),
    anyPods &&
      tile("Pods running", pods.running, {
        pending: pods.pending,
        bound: pods.bound,
        ended: sum(pods, "finished", "failed", "killed", "lost"),
      }),
    tile("Offers outstanding", gauges.offers, { accepted: counters.accepted, declined: counters.declined }),
  ];
}

function tile(title, number, parts) {
  const details = Object.entries(parts).flatMap(([word, part]) =>
    part ? `${count(part)}\u00a0${word}` : [],
  );
  return h("div.card.tile", h("h2", title), h("b", count(number)), h("p", details.join(" · ")));
}

/** One bar for each resource of a cluster or an agent, or null if it has none. */
export function meters({ total, used, offered }) {
  const names = resourceNames(total);
  const rows = names.slice(0, MOST_METERS).map((resource) => {
    const [all, inUse, onOffer] = [total, used, offered].map((amounts) => amountIn(amounts, resource));
    return [
      name(label(resource)),
      bar([
        ["used", inUse / all],
        ["offered", onOffer / all],
      ]),
      h("b.number", percent(inUse / all || 0)),
      h("span.number.muted", `${amount(resource, inUse)} of ${amount(resource, all)}`),
    ];
  });
  const more = names.length - rows.length;
  return names.length ? h("div.meters", rows, more > 0 && h("span.muted", `and ${count(more)} more`)) : null;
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
