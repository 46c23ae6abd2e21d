// The role tree: each role's share against its fair share, and its consumption against its quota.

import { Feed, read } from "./daemon.js";
import { bar, empty, find, h, name, onClick } from "./dom.js";
import { amount, amountIn, count, label, naturally, percent, resourceNames } from "./format.js";
import { Listing } from "./listing.js";

const DEEPEST_INDENT = 6;
const MOST_ROLES_UNFOLDED = 30;
const MOST_QUOTA_LINES = 4;

const listing = new Listing(find("#roles"), draw);
const foldedByReader = new Map();
let roles = [];

new Feed(
  async (signal) => {
    roles = asTree(await read("roles", {}, signal));
    draw();
  },
  { restMs: 1000 },
);

onClick(listing.element, "fold", (role) => {
  foldedByReader.set(role, !isFolded(role));
  draw();
});

/** Depth first, with each role's `parent` and `children`. Parents must come before their children. */
function asTree(views) {
  const root = { children: [], depth: -1 };
  const byName = new Map();
  for (const view of views) {
    const parent = byName.get(view.role.slice(0, Math.max(0, view.role.lastIndexOf("/")))) ?? root;
    const leaf = parent === root ? view.role : view.role.slice(parent.role.length + 1);
    parent.children.push(Object.assign(view, { parent, leaf, children: [], depth: parent.depth + 1 }));
    byName.set(view.role, view);
  }
  const beneath = (role) =>
    role.children.sort((a, b) => naturally(a.leaf, b.leaf)).flatMap((child) => [child, ...beneath(child)]);
  return beneath(root);
}

function isFolded(role) {
  return foldedByReader.get(role) ?? roles.length > MOST_ROLES_UNFOLDED;
}

function isFoldedAway({ parent, depth }) {
  return depth > 0 && (isFolded(parent.role) || isFoldedAway(parent));
}

function draw() {
  const filtered = listing.search.value.trim() !== "";
  const shown = listing
    .matching(roles, (role) => role.role)
    .filter((role) => filtered || !isFoldedAway(role));
  // Among a thousand roles, bars on a scale of 100% would all look empty.
  const scale = Math.min(
    1,
    1.1 * shown.reduce((most, role) => Math.max(most, role.share, role.fair_share), 0),
  );
  listing.show(shown, {
    headings: [
      h("th", "Role"),
      h("th.number", "Weight"),
      h("th.number", { title: "The largest fraction of any resource that it uses or is offered" }, "Share"),
      h("th.wide"),
      h("th.number", { title: "What the weights alone would give it" }, "Fair"),
      h("th", "Quota"),
    ],
    row: (role) =>
      h(
        "tr",
        h("td", filtered ? name(role.role) : branch(role)),
        h("td.number.muted", String(role.weight)),
        h("td.number", h("b", percent(role.share))),
        h(
          "td",
          { title: holdings(role) },
          bar([["used", role.share / scale]], role.fair_share / scale || null),
        ),
        h("td.number.muted", percent(role.fair_share)),
        h("td", quota(role)),
      ),
    otherwise: roles.length
      ? empty("No role matches")
      : empty("No roles yet", "A role appears once it has a framework, a pod, a weight or a quota."),
  });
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

function holdings({ used, offered, reserved }) {
  const spell = (amounts) =>
    resourceNames(amounts).map((each) => `${label(each)} ${amount(each, amounts[each])}`);
  return Object.entries({ Used: used, Offered: offered, Reserved: reserved })
    .map(([word, amounts]) => `${word}: ${spell(amounts).join(", ") || "nothing"}`)
    .join("\n");
}

function quota(role) {
  const names = resourceNames(role.guarantees, role.limits);
  if (!names.length) return h("span.muted", "–");
  const more = names.length - MOST_QUOTA_LINES;
  const lines = names.slice(0, MOST_QUOTA_LINES).map((resource) => quotaLine(role, resource));
  return [lines, more > 0 && h("span.muted", `and ${count(more)} more`)];
}

function quotaLine(role, resource) {
  const consumed = amountIn(role.consumed, resource) ?? 0;
  const [guarantee, limit] = [role.guarantees, role.limits].map((amounts) => amountIn(amounts, resource));
  const scale = limit ?? Math.max(guarantee, consumed);
  const atLimit = limit !== null && consumed >= limit;
  const bounds = [
    guarantee !== null && `guarantee ${amount(resource, guarantee)}`,
    limit !== null && `limit ${amount(resource, limit)}`,
  ];
  return h(
    "div.quota",
    bar([[atLimit ? "capped" : "used", atLimit ? 1 : consumed / scale]], guarantee && guarantee / scale),
    name(`${label(resource)} ${amount(resource, consumed)}`),
    h("span.muted", bounds.filter(Boolean).join(", ")),
  );
}
