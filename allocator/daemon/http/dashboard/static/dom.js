// Building and updating elements. Strings only ever become text, never markup.

const LONGEST_UNBROKEN = 16;
const TONES = {
  good: ["active", "running"],
  warn: ["pending", "nominated", "deactivated", "draining", "cordoned"],
  bad: ["disconnected", "unreachable", "failed", "error", "lost", "dropped", "gone", "gone_by_operator"],
};

export const find = (selector) => document.querySelector(selector);

/** An element. `h("td.number", {title}, "12")`; children that are false, null or empty are left out. */
export function h(tagAndClasses, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) setAttribute(element, name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

/** Someone's text. It wraps, since names may differ anywhere, and cannot turn its neighbours right-to-left. */
export const name = (text, title = false) =>
  h(text.length > LONGEST_UNBROKEN ? "bdi.name.long" : "bdi.name", { title }, text);

export function badge(state, tone = Object.keys(TONES).find((each) => TONES[each].includes(state)) ?? "") {
  return h(`span.badge.${tone}`, state);
}

/** The first of these elements, and a way to unfold the rest. */
export function firstFew(elements, most) {
  const rest = elements.slice(most);
  return [
    elements.slice(0, most),
    rest.length > 0 && h("details", h("summary", `and ${rest.length} more`), rest),
  ];
}

export const empty = (headline, ...advice) => h("div.empty", h("strong", headline), h("p", ...advice));

/** A track filled by `[class, fraction]` parts in turn, with an optional mark across it. */
export function bar(parts, mark = null) {
  const percent = (fraction) => `${(100 * Math.min(1, fraction || 0)).toFixed(2)}%`;
  const filled = parts.map(([kind, fraction]) => h(`span.${kind}`, { style: `width:${percent(fraction)}` }));
  return h("div.bar", h("div", filled), mark !== null && h("span.mark", { style: `left:${percent(mark)}` }));
}

/** Give `parent` these children. Nodes are reused, so that focus, selections and clicks survive. */
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, [...h("div", children).childNodes]);
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** Call `action` with the value of `data-KEY` when an element that has one is clicked. */
export function onClick(parent, key, action) {
  parent.addEventListener("click", (event) => {
    const target = event.target.closest(`[data-${key}]`);
    if (target) action(target.dataset[key]);
  });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");
}

function setAttribute(element, name, value) {
  // The security policy forbids the attribute, but allows the property.
  if (name === "style") element.style.cssText = value;
  else if (value !== false) element.setAttribute(name, value);
}

/** An element with a `data-key` is only ever reused for that key, wherever it moves. Others go by position. */
function patchChildren(parent, wanted) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const nodes = wanted.map((node) => {
    const old = spare.get(kindOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
  } else {
    for (const name of node.getAttributeNames()) {
      if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) !== value) setAttribute(node, name, value);
    }
    patchChildren(node, [...wanted.childNodes]);
  }
}
