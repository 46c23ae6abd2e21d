// The role tree: each role's share against what it deserves, and its consumption against its quota.

import { Feed, read } from "./daemon.js";
import { bar, empty, find, h, name, onClick } from "./dom.js";
import { amountIn, amounts, count, number, percent } from "./format.js";
import { link, offerPanel } from "./links.js";
import { Listing, byText, largestFirst } from "./listing.js";
import { capacity } from "./overview.js";
import { quota } from "./quota.js";
import { matching, rolePairs, term } from "./search.js";
import { whyButton } from "./why.js";

const DEEPEST_INDENT = 6;
const MOST_ROLES_UNFOLDED = 30;

const section = find("#roles");
const listing = new Listing(find("#roles .listing"), find("#roles input"), "Role", draw);
const foldedByReader = new Map();
let roles = [];
let top = [];

new Feed(section, async (signal) => {
  roles = await read("roles", {}, signal);
  top = asTree(roles);
  draw();
});
offerPanel("roles", section, listing.lookFor);
onClick(listing.element, "fold", (role) => {
  foldedByReader.set(role, !isFolded(role));
  draw();
});

/** Gives each role its `children`, and returns the top level. Parents must come before their children. */
function asTree(views) {
  const root = { children: [], depth: -1 };
  const byName = new Map();
  for (const view of views) {
    const parent = byName.get(view.role.slice(0, Math.max(0, view.role.lastIndexOf("/")))) ?? root;
    const leaf = parent === root ? view.role : view.role.slice(parent.role.length + 1);
    parent.children.push(
      Object.assign(view, { key: view.role, leaf, children: [], depth: parent.depth + 1 }),
    );
    byName.set(view.role, view);
  }
  return root.children;
}

function isFolded(role) {
  return foldedByReader.get(role) ?? roles.length > MOST_ROLES_UNFOLDED;
}

function draw() {
  const words = listing.search.value.trim();
  const found = matching(roles, words, ({ role }) => ({ facts: [role, ...rolePairs(role)] }));
  // Among a thousand roles, bars on a scale of 100% would all look empty.
  const largest = found.reduce((most, role) => Math.max(most, role.share, role.deserved_share), 0);
  const columns = columnsFor(words ? ({ role }) => name(role) : branch, Math.min(1, 1.25 * largest) || 1);
  const unfolded = (siblings) =>
    listing
      .sorted(siblings, columns)
      .flatMap((role) => [role, ...(isFolded(role.role) ? [] : unfolded(role.children))]);
  const nothing = roles.length
    ? empty("No role matches")
    : empty("No roles yet", "A role appears once it has a framework, a pod, a weight or a quota.");
  listing.show(words ? listing.sorted(found, columns) : unfolded(top), columns, nothing);
}

function columnsFor(nameOf, scale) {
  const figure = (title, field, hint, cell = (role) => percent(role[field])) => {
    return { title, hint, cell, number: true, compare: largestFirst(field) };
  };
  const frameworks = ({ role, frameworks }) =>
    frameworks ? link("frameworks", term("in", role), count(frameworks)) : "0";
  return [
    { title: "Role", compare: byText(({ role }) => role), cell: nameOf },
    figure("Weight", "weight", false, ({ weight }) => number(weight)),
    figure(
      "Share",
      "share",
      "The largest fraction of any resource that it uses, is offered or has a nomination for",
      (role) => h("b", percent(role.share)),
    ),
    { heading: `0 to ${percent(scale)}`, cell: (role) => shareBar(role, scale) },
    figure("Deserved", "deserved_share", "What it is owed, given weights, quota and what everyone wants"),
    figure("Fair", "fair_share", "What the weights alone would give it"),
    figure("Frameworks", "frameworks", "Those in this very role", frameworks),
    { title: "Quota", compare: (a, b) => b.binding.length - a.binding.length, cell: quota },
    { number: true, cell: ({ role }) => whyButton("role", role) },
  ];
}

function branch(role) {
  const open = !isFolded(role.role);
  const fold = {
    "data-fold": role.role,
    "aria-expanded": String(open),
    "aria-label": `Roles under ${role.role}`,
  };
  return h(
    "div.branch",
    { style: `padding-left:${Math.min(role.depth, DEEPEST_INDENT)}em` },
    role.children.length ? h("button.fold", fold) : h("span.fold"),
    name(role.leaf, role.role),
  );
}

function shareBar({ share, deserved_share: deserved, used, offered, reserved }, scale) {
  const fractions = Object.entries(used).map(([resource, value]) => value / amountIn(capacity, resource));
  const inUse = Math.min(share, Math.max(0, ...fractions));
  const holdings = Object.entries({ Used: used, Offered: offered, Reserved: reserved });
  const title = holdings.map(([word, values]) => `${word}: ${amounts(values) || "nothing"}`).join("\n");
  const parts = [
    ["used", inUse / scale],
    ["offered", (share - inUse) / scale],
  ];
  return h("div.share", { title }, bar(parts, deserved / scale || null));
}
