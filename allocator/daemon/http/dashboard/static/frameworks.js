// The frameworks, which can be sorted, filtered and asked "why?".

import { Feed, readPages } from "./daemon.js";
import { empty, find, h, name, onClick } from "./dom.js";
import { count, naturally, percent, relative } from "./format.js";
import { Listing } from "./listing.js";
import { now } from "./overview.js";
import { askWhy } from "./why.js";

const ROLES_SHOWN = 2;

const titleOf = (framework) => framework.name || framework.id;
const byText = (text) => (a, b) => naturally(text(a), text(b));
const largestFirst = (field) => (a, b) => (b[field] ?? -1) - (a[field] ?? -1);
const COLUMNS = {
  Name: { compare: byText(titleOf) },
  Roles: { compare: byText((framework) => framework.roles[0] ?? "") },
  State: { compare: byText((framework) => stateOf(framework)[0]) },
  Share: { compare: largestFirst("share"), number: true },
  Tasks: { compare: largestFirst("tasks"), number: true },
  Offers: { compare: largestFirst("offers"), number: true },
  "Last offer": { compare: largestFirst("last_offer"), number: true },
};

const listing = new Listing(find("#frameworks"), draw);
let frameworks = [];
let order = { column: "Name", reversed: false };

new Feed(
  async (signal) => {
    frameworks = (await readPages("frameworks", {}, signal)).flatMap((page) => page.frameworks);
    sort();
  },
  { restMs: 1000 },
);

onClick(listing.element, "sort", (column) => {
  order = { column, reversed: order.column === column && !order.reversed };
  listing.rewind();
  sort();
});
onClick(listing.element, "why", (id) => askWhy(id, titleOf(frameworks.find((each) => each.id === id))));

function sort() {
  const { compare } = COLUMNS[order.column];
  frameworks.sort((a, b) => (order.reversed ? compare(b, a) : compare(a, b)) || (a.id < b.id ? -1 : 1));
  draw();
}

function draw() {
  const textOf = (framework) =>
    [framework.name, framework.id, stateOf(framework)[0], framework.roles].join(" ");
  listing.show(listing.matching(frameworks, textOf), {
    headings: [Object.keys(COLUMNS).map(heading), h("th")],
    row,
    otherwise: frameworks.length
      ? empty("No framework matches")
      : empty(
          "No frameworks yet",
          ["Point a Mesos framework at ", h("code", location.host)],
          [", or start a simulated one with ", h("code", "apportion framework"), "."],
        ),
  });
}

function heading(column) {
  const { number = false } = COLUMNS[column];
  const sorted = order.column === column && (number === order.reversed ? "ascending" : "descending");
  return h(
    number ? "th.number" : "th",
    { "aria-sort": sorted },
    h("button", { "data-sort": column }, column),
  );
}

function stateOf({ connected, suppressed, roles }) {
  if (!connected) return ["disconnected", "bad"];
  if (!suppressed) return ["active", "good"];
  return [suppressed < roles.length ? "partly suppressed" : "suppressed", ""];
}

function row(framework) {
  const { id, roles, last_offer: lastOffer } = framework;
  const [state, tone] = stateOf(framework);
  const more = roles.length > ROLES_SHOWN ? ` +${count(roles.length - ROLES_SHOWN)}` : "";
  return h(
    "tr",
    h("td", name(titleOf(framework), `${framework.name}\n${id}`.trim())),
    h("td.muted", name(roles.slice(0, ROLES_SHOWN).join(", ") + more)),
    h("td", h(`span.badge.${tone}`, state)),
    h("td.number", h("b", percent(framework.share))),
    h("td.number", count(framework.tasks)),
    h("td.number", count(framework.offers)),
    h("td.number.muted", lastOffer === null ? "never" : relative(lastOffer, Math.max(now, lastOffer))),
    h("td.number", h("button", { "data-why": id }, "why?")),
  );
}
