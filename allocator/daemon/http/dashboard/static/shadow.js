// Where Apportion, in the shadow mode, would have chosen otherwise than the cluster's own scheduler.

import { agentLink, ago } from "./columns.js";
import { Feed, read } from "./daemon.js";
import { empty, find, h, name, show } from "./dom.js";
import { count, plural } from "./format.js";
import { Listing, byText, largestFirst } from "./listing.js";
import { anyCompared } from "./overview.js";
import { matching, rolePairs } from "./search.js";

const choice = (title, field) => ({
  title,
  cell: (each) => agentLink(each[field]) || h("span.muted", "to wait"),
});
const COLUMNS = [
  { title: "Pod", compare: byText(({ id }) => id), cell: ({ id }) => name(id) },
  { title: "Role", compare: byText(({ role }) => role), cell: ({ role }) => name(role) },
  choice("Its scheduler chose", "theirs"),
  choice("Apportion would choose", "ours"),
  { title: "Reason", cell: ({ reason }) => name(reason) },
  {
    title: "When",
    number: true,
    compare: largestFirst("time"),
    cell: ({ time }) => h("span.muted", ago(time)),
  },
];

const section = find("#shadow");
const listing = new Listing(find("#shadow .listing"), find("#shadow input"), "When", draw);
let differences = [];

new Feed(section, async (signal) => {
  const report = anyCompared
    ? await read("shadow", {}, signal)
    : { compared: 0, differed: 0, differences: [] };
  section.hidden = !report.compared;
  differences = report.differences.map((each) => ({ ...each, key: `${each.id} ${each.time}` }));
  const kept = differences.length < report.differed && `; the latest ${count(differences.length)} are listed`;
  show(
    find("#shadow .legend"),
    `${count(report.differed)} of ${plural(report.compared, "choice")} differed`,
    kept,
  );
  draw();
});

function draw() {
  const describe = ({ id, role, theirs, ours, reason }) => ({
    facts: [id, theirs, ours, reason, ...rolePairs(role)],
  });
  const found = matching(differences, listing.search.value, describe);
  listing.show(
    listing.sorted(found, COLUMNS),
    COLUMNS,
    empty(differences.length ? "No difference matches" : "No differences"),
  );
}
