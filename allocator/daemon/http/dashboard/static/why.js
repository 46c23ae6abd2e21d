// Why a framework, a pod or a role waits. The answer looks at every agent, so it is fetched only when asked for.

import { read } from "./daemon.js";
import { bar, empty, find, firstFew, h, name, onClick, show } from "./dom.js";
import { count, percent, plural, relative } from "./format.js";
import { link } from "./links.js";
import { now } from "./overview.js";
import { term } from "./search.js";

const MOST_ROLES = 10;
const MOST_OBSTACLES = 20;
const KINDS = {
  framework: { title: (who) => ["What stands between ", who, " and an offer"], explain: explainFramework },
  pod: { title: (who) => ["Where ", who, " can run"], explain: explainPod },
  role: { title: (who) => ["How the role ", who, " stands"], explain: explainStanding },
};

let asking = new AbortController();
let question;

/** `fromBefore` says that a framework is older than this start of the daemon. */
export function whyButton(kind, id, title = id, fromBefore = false) {
  return h("button", { "data-why": JSON.stringify({ kind, id, title, fromBefore }) }, "why?");
}

onClick(document.body, "why", (target) => {
  question = JSON.parse(target);
  show(find("#why-title"), KINDS[question.kind].title(name(question.title)));
  show(find("#why-answer"), h("p.muted", "Asking the allocator…"));
  find("#why").showModal();
  ask();
});
find("#why-again").addEventListener("click", ask);

async function ask() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const { kind, id } = question;
  const answer = await read("why", { [kind]: id }, signal).then(KINDS[kind].explain, (trouble) =>
    empty("No answer", trouble.message),
  );
  if (!signal.aborted)
    show(find("#why-answer"), answer, h("p.muted.asked", `Asked at ${new Date().toLocaleTimeString()}.`));
}

function explainFramework({ roles, agents, now }) {
  if (!roles.length) return empty("It has no roles", "Offers are only made to a framework in a role.");
  if (!agents) return empty("There are no agents", "So there is nothing to offer.");
  return firstFew(
    roles.map((role) => explainRole(role, agents, now)),
    MOST_ROLES,
  );
}

function explainRole(role, agents, now) {
  const place =
    role.place === null ? "Not in line" : `Number ${count(role.place)} of ${count(role.contenders)} in line`;
  const never = question.fromBefore ? "None since the restart" : "Never offered anything";
  const offered = role.last_offer === null ? never : `Last offer ${relative(role.last_offer, now)}`;
  const obstacles = role.obstacles.map((obstacle) => [
    obstacle.agents,
    name(obstacle.text),
    times(obstacle, now),
  ]);
  return h(
    "section",
    h("h3", "In role ", name(role.role)),
    h("p.muted", `${place} for offers. ${offered}.`),
    notices(role.limits, role.nominations),
    reasons(agents, [role.available, "would be offered to it, if nobody ahead took them"], obstacles),
  );
}

function explainPod({ state, node, message, nodes, feasible, rejections, limits, nomination, nominations }) {
  const obstacles = rejections.map((each) => [each.nodes, name(each.text), examples(each)]);
  return h(
    "section",
    h("p", `It is ${state}`, node && [" on ", link("agent", node, name(node))], ". ", name(message)),
    notices(limits, nomination ? [nomination, ...nominations] : nominations),
    reasons(nodes, [feasible, "would do"], obstacles),
  );
}

function explainStanding({ role, share, deserved_share: deserved, limits, wanting, suppressed }) {
  const within = term("role", role);
  return h(
    "section",
    h("p", "It holds ", h("b", percent(share)), ", and deserves ", h("b", percent(deserved)), "."),
    notices(limits, []),
    h(
      "p.parts",
      link(
        "frameworks",
        `connected ${within}`,
        `${plural(wanting, "framework")} in line, ${count(suppressed)} suppressed`,
      ),
      link("pods", `pending ${within}`, "its pending pods"),
    ),
  );
}

function notices(limits, nominations) {
  const start = ({ expected_start: time }) =>
    time > now && h("span.muted", ` (expected to start ${relative(time, now)})`);
  return [...limits, ...nominations].map((each) => h("p.notice", name(each.text), start(each)));
}

/** Each line is a number of agents, and then words. */
function reasons(agents, available, obstacles) {
  const line = (kind, [number, ...words]) =>
    h("div.reason", h("b.number", plural(number, "agent")), bar([[kind, number / agents]]), h("span", words));
  const lines = obstacles.toSorted(([a], [b]) => b - a).map((obstacle) => line("capped", obstacle));
  return [available[0] > 0 && line("used", available), firstFew(lines, MOST_OBSTACLES)];
}

function examples({ examples }) {
  const links = examples.map((id, index) => [index > 0 && ", ", link("agent", id, name(id))]);
  return links.length > 0 && h("div.muted", "such as ", links);
}

function times({ since, until }, now) {
  const parts = [
    since !== null && `began ${relative(since, now)}`,
    until !== null && `ends ${relative(until, now)}`,
  ];
  return parts.some(Boolean) && h("span.muted", ` (${parts.filter(Boolean).join(", ")})`);
}
