// The frameworks, which can be sorted, filtered and asked "why?".

import { Feed, read } from "./daemon.js";
import { badge, empty, find, firstFew, h, name } from "./dom.js";
import { count, percent, relative } from "./format.js";
import { link, offerPanel } from "./links.js";
import { Listing, byText, largestFirst } from "./listing.js";
import { now } from "./overview.js";
import { matching, rolePairs, term } from "./search.js";
import { whyButton } from "./why.js";

const ROLES_SHOWN = 2;
const STATES = ["connected", "disconnected", "active", "suppressed"];

const counted = (panel, field) => (framework) =>
  framework[field] ? link(panel, term("framework", framework.id), count(framework[field])) : "0";
const COLUMNS = [
  { title: "Name", compare: byText(({ title }) => title), cell: ({ id, title }) => name(title, id) },
  {
    title: "Roles",
    compare: byText(({ roles }) => roles[0] ?? ""),
    cell: ({ roles }) =>
      h(
        "div.muted.lines",
        firstFew(
          roles.map((role) => name(role)),
          ROLES_SHOWN,
        ),
      ),
  },
  { title: "State", compare: byText(stateOf), cell: (framework) => badge(stateOf(framework)) },
  {
    title: "Share",
    hint: "The largest fraction of any resource that it uses or is offered",
    number: true,
    compare: largestFirst("share"),
    cell: ({ share }) => h("b", percent(share)),
  },
  { title: "Tasks", number: true, compare: largestFirst("tasks"), cell: counted("tasks", "tasks") },
  { title: "Offers", number: true, compare: largestFirst("offers"), cell: counted("offers", "offers") },
  { title: "Last offer", number: true, compare: largestFirst("last_offer"), cell: lastOffer },
  { number: true, cell: ({ id, title, from_before }) => whyButton("framework", id, title, from_before) },
];

const section = find("#frameworks");
const listing = new Listing(find("#frameworks .listing"), find("#frameworks input"), "Name", draw);
let frameworks = new Map();

new Feed(section, async (signal) => {
  const rows = await read("frameworks", {}, signal);
  const namesakes = Map.groupBy(rows, (row) => row.name);
  for (const row of rows) {
    row.key = row.id;
    row.title =
      row.name && namesakes.get(row.name).length > 1 ? `${row.name} (${row.id})` : row.name || row.id;
  }
  frameworks = new Map(rows.map((row) => [row.id, row]));
  draw();
});
offerPanel("frameworks", section, listing.lookFor);

/** Its name, which leads to its row. One that has left has only its id. */
export function frameworkLink(id) {
  return frameworks.has(id)
    ? link("frameworks", term("framework", id), name(frameworks.get(id).title, id))
    : name(id);
}

function draw() {
  const found = matching([...frameworks.values()], listing.search.value, describe, STATES);
  const nothing = frameworks.size
    ? empty("No framework matches")
    : empty(
        "No frameworks yet",
        ["Point a Mesos framework at ", h("code", location.host)],
        [", or start a simulated one with ", h("code", "apportion framework"), "."],
      );
  listing.show(listing.sorted(found, COLUMNS), COLUMNS, nothing);
}

function describe(framework) {
  const { id, connected, suppressed, roles } = framework;
  const states = connected ? ["connected", suppressed ? "suppressed" : "active"] : ["disconnected"];
  const names = [id, framework.name];
  const pairs = [...names.map((each) => `framework:${each}`), ...roles.map((role) => `in:${role}`)];
  return { states, facts: [...names, ...pairs, ...roles.flatMap(rolePairs)] };
}

function stateOf({ connected, suppressed, roles }) {
  if (!connected) return "disconnected";
  if (!suppressed) return "active";
  return suppressed < roles.length ? "partly suppressed" : "suppressed";
}

function lastOffer({ last_offer: time, from_before: fromBefore }) {
  const never = fromBefore ? "none since the restart" : "never";
  return h("span.muted", time === null ? never : relative(time, Math.max(now, time)));
}
