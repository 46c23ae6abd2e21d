// A role's quota, with the limits that bind first.

import { badge, bar, firstFew, h, name } from "./dom.js";
import { amount, amountIn, label, resourceNames } from "./format.js";

const MOST_LINES = 4;

export function quota(role) {
  const binding = bindingLimits(role);
  const binds = (resource) =>
    binding.some((limit) => limit.role === role.role && limit.resource === resource);
  const others = resourceNames(role.guarantees, role.limits).filter((resource) => !binds(resource));
  const lines = [
    ...binding.map((limit) => bindingLine(limit, role)),
    ...others.map((each) => line(role, each)),
  ];
  return lines.length ? firstFew(lines, Math.max(MOST_LINES, binding.length)) : h("span.muted.none", "–");
}

/** The daemon names those that hold somebody back. One that is used up binds whoever comes next. */
function bindingLimits({ role, binding, limits, consumed }) {
  const usedUp = Object.entries(limits)
    .map(([resource, limit]) => ({ role, resource, limit, consumed: amountIn(consumed, resource) ?? 0 }))
    .filter((each) => each.consumed >= each.limit)
    .filter(({ resource }) => !binding.some((each) => each.role === role && each.resource === resource));
  return [...binding, ...usedUp];
}

function bindingLine({ role, resource, consumed, limit, text = false }, own) {
  const guarantee = role === own.role ? amountIn(own.guarantees, resource) : null;
  return h(
    "div.quota.binds",
    { title: text },
    bar([["capped", limit ? consumed / limit : 1]], guarantee && guarantee / limit),
    name(`${label(resource)} ${amount(resource, consumed)} of ${amount(resource, limit)}`),
    badge(role === own.role ? "limit binds" : `limit of ${role} binds`, "warn"),
    guarantee !== null && h("span.muted", `guarantee ${amount(resource, guarantee)}`),
  );
}

function line(role, resource) {
  const consumed = amountIn(role.consumed, resource) ?? 0;
  const [guarantee, limit] = [role.guarantees, role.limits].map((amounts) => amountIn(amounts, resource));
  const scale = limit ?? Math.max(guarantee, consumed);
  const bounds = Object.entries({ guarantee, limit }).filter(([, value]) => value !== null);
  return h(
    "div.quota",
    bar([["used", consumed / scale]], guarantee && guarantee / scale),
    name(`${label(resource)} ${amount(resource, consumed)}`),
    h("span.muted", bounds.map(([word, value]) => `${word} ${amount(resource, value)}`).join(", ")),
  );
}
