// The columns of the tables of pods, gangs, tasks and offers.

import { badge, h, name } from "./dom.js";
import { amounts, count, plural, relative } from "./format.js";
import { frameworkLink } from "./frameworks.js";
import { link } from "./links.js";
import { byText } from "./listing.js";
import { logsButton } from "./logs.js";
import { now } from "./overview.js";
import { term } from "./search.js";
import { whyButton } from "./why.js";

export const agentLink = (id) => id && link("agent", id, name(id));
export const ago = (time) => relative(time, Math.max(now, time));

/** A pod's task is of no framework. */
export const ownerLink = ({ id, framework }) =>
  framework ? frameworkLink(framework) : link("pods", term("pod", id), "a pod");

const ROLE = { title: "Role", cell: ({ role }) => link("roles", term("role", role), name(role)) };
const RESOURCES = { title: "Resources", cell: ({ resources }) => h("span.muted", amounts(resources)) };
const REASON = { title: "Reason", cell: reason };
const EXPECTED_START = { title: "Expected start", cell: expectedStart };

export const PODS = [
  { title: "Pod", cell: ({ id, gang }) => [name(id), gang && h("div.muted", "in gang ", name(gang))] },
  ROLE,
  { title: "State", cell: (pod) => [badge(pod.state), marks(pod)] },
  { title: "Agent", cell: ({ node }) => agentLink(node) },
  RESOURCES,
  REASON,
  EXPECTED_START,
  { number: true, cell: (pod) => [pod.node && logsButton("", pod.id), whyButton("pod", pod.id)] },
];

export const GANGS = [
  { title: "Gang", compare: byText(({ key }) => key), cell: ({ key }) => name(key) },
  ROLE,
  { title: "State", compare: byText(({ state }) => state), cell: (gang) => [badge(gang.state), marks(gang)] },
  { title: "Members", cell: members },
  REASON,
  EXPECTED_START,
  { number: true, cell: ({ id }) => whyButton("pod", id) },
];

export const TASKS = [
  { title: "Task", cell: ({ id }) => name(id) },
  { title: "Of", cell: ownerLink },
  ROLE,
  { title: "State", cell: ({ state, message }) => [badge(state), message && h("div.muted", name(message))] },
  { title: "Since", cell: (task) => h("span.muted", ago(task.changed_at)) },
  { title: "Agent", cell: ({ agent }) => agentLink(agent) },
  RESOURCES,
  { number: true, cell: ({ framework, id }) => logsButton(framework, id) },
];

export const OFFERS = [
  { title: "Offered to", cell: ownerLink },
  ROLE,
  { title: "Agent", cell: ({ agent }) => agentLink(agent) },
  RESOURCES,
  { title: "Made", cell: (offer) => h("span.muted", ago(offer.made_at)) },
];

function marks({ nominated, evictions }) {
  return [
    nominated.length > 0 && badge("nominated"),
    evictions > 0 && badge(plural(evictions, "eviction"), "warn"),
  ];
}

function reason({ state, reason, message, nominated }) {
  if (nominated.length)
    return ["room is kept on ", agentLink(nominated[0]), nominated.length > 1 && " and others"];
  const text = (state === "pending" && reason) || message;
  return text && name(text);
}

function expectedStart({ state, expected_start: time }) {
  if (state !== "pending") return null;
  if (time === null) return h("span.muted", "not known");
  return time > now ? relative(time, now) : "any moment";
}

function members({ gang, namespace, members, gang_min: least }) {
  const ofGang = `${term("namespace", namespace)} ${term("gang", gang)}`;
  const parts = Object.entries(members).map(([state, number]) =>
    link("pods", `${state} ${ofGang}`, `${count(number)} ${state}`),
  );
  return h("div.parts", parts, least !== null && h("span.muted", `needs ${count(least)}`));
}
