// One bar for each resource of a cluster or an agent.

import { bar, firstFew, h, name } from "./dom.js";
import { amount, amountIn, label, percent, resourceNames } from "./format.js";

const MOST_METERS = 8;

/** Null if there are no resources. */
export function meters({ total, used, offered }) {
  const meter = (resource) => {
    const [all, inUse, onOffer] = [total, used, offered].map((amounts) => amountIn(amounts, resource));
    const figures = `${amount(resource, inUse)} of ${amount(resource, all)}`;
    return h(
      "div.meter",
      name(label(resource)),
      bar([
        ["used", inUse / all],
        ["offered", onOffer / all],
      ]),
      h("b.number", `${percent(inUse / all || 0)} used`),
      h("span.muted", figures, onOffer > 0 && `, and ${amount(resource, onOffer)}\u00a0on\u00a0offer`),
    );
  };
  const names = resourceNames(total);
  return names.length ? h("div.meters", firstFew(names.map(meter), MOST_METERS)) : null;
}
