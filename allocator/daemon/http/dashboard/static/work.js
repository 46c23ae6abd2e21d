// Pods, gangs, tasks and offers. There may be very many, so the daemon searches them and sends one page.

import { GANGS, OFFERS, PODS, TASKS } from "./columns.js";
import { Feed, TYPING_PAUSE_MS, read } from "./daemon.js";
import { empty, find, h, onClick, show } from "./dom.js";
import { count } from "./format.js";
import { offerPanel } from "./links.js";
import { Listing, pager, table } from "./listing.js";
import { anyPods } from "./overview.js";
import { matching, rolePairs } from "./search.js";

const TABS = {
  pods: { columns: PODS, example: "pending role:eng" },
  gangs: { example: "pending role:eng" },
  tasks: { columns: TASKS, example: "failed framework:web" },
  offers: { columns: OFFERS, example: "framework:web" },
};
/** Why a list may be shorter than the count that led to it, by the word that was searched for. */
const CAVEATS = [
  [
    /\b(finished|failed|killed|error|lost|dropped|gone)/i,
    "Only the latest endings are kept, and no task that was refused.",
  ],
  [/\bnominated\b/i, "A gang has one nomination for all its members. A framework's is under its “why?”."],
  [/\bevicted\b/i, "A pod may have been evicted several times, or deleted since."],
];

const [section, searchBox, paged] = ["#work", "#work input", "#paged"].map(find);
const gangListing = new Listing(find("#gangs"), searchBox, "Gang", drawGangs);
let chosenTab = null;
let cursors = [""];
let nextCursor = null;
let gangs = null;

const tab = () => chosenTab ?? (anyPods ? "pods" : "tasks");

const feed = new Feed(section, async (signal) => {
  const kind = showTab();
  if (kind === "gangs") {
    gangs = (await read("gangs", {}, signal)).map((gang) => ({
      ...gang,
      key: `${gang.namespace}/${gang.gang}`,
    }));
    return drawGangs();
  }
  const words = searchBox.value.trim();
  const { rows, next } = await read(kind, { words, after: cursors.at(-1) }, signal);
  nextCursor = next;
  for (const row of rows) row.key = `${kind} ${row.serial ?? row.id}`;
  show(
    paged,
    rows.length ? table(TABS[kind].columns, rows) : nothing(kind, words),
    CAVEATS.map(([pattern, caveat]) => pattern.test(words) && h("p.muted", caveat)),
    (next !== null || cursors.length > 1) &&
      pager(`Page ${count(cursors.length)}`, cursors.length > 1, next !== null),
  );
});

for (const kind of Object.keys(TABS)) offerPanel(kind, section, (words) => open(kind, words));
onClick(section, "tab", (kind) => open(kind, ""));
onClick(paged, "turn", (pages) => {
  if (pages > 0 && nextCursor !== null) cursors.push(nextCursor);
  else if (pages < 0 && cursors.length > 1) cursors.pop();
  nextCursor = null;
  feed.refresh();
});
searchBox.addEventListener("input", () => {
  chosenTab = tab();
  if (chosenTab !== "gangs") startAgain(TYPING_PAUSE_MS);
});

function open(kind, words) {
  [chosenTab, searchBox.value, gangs] = [kind, words, null];
  showTab();
  startAgain(0);
}

function startAgain(afterMs) {
  cursors = [""];
  for (const element of [paged, gangListing.element]) show(element, empty("Loading…"));
  feed.refresh(afterMs);
}

function showTab() {
  const kind = tab();
  for (const button of section.querySelectorAll("[data-tab]"))
    button.ariaPressed = button.dataset.tab === kind;
  searchBox.placeholder = `Search, as in ${TABS[kind].example}`;
  [paged.hidden, gangListing.element.hidden] = [kind === "gangs", kind !== "gangs"];
  return kind;
}

function drawGangs() {
  if (!gangs) return;
  const describe = ({ key, gang, role, state, nominated }) => ({
    states: [state, nominated.length > 0 && "nominated"],
    facts: [key, `gang:${gang}`, ...rolePairs(role)],
  });
  const found = matching(gangs, searchBox.value, describe, ["pending", "bound", "running", "nominated"]);
  gangListing.show(gangListing.sorted(found, GANGS), GANGS, nothing("gangs", gangs.length));
}

function nothing(kind, searched) {
  if (searched) return empty(`No ${kind} match`);
  return kind === "tasks"
    ? empty("No tasks are underway", "To see others, type a state, such as ", h("code", "failed"), ".")
    : empty(`No ${kind}`);
}
