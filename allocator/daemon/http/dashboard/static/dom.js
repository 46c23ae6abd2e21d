// Building and updating elements. Strings only ever become text, never markup.

export const find = (selector) => document.querySelector(selector);

/** An element. `h("td.number", {title}, "12")`; children that are false or null are left out. */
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

/** Someone's text, cut to fit and unable to turn its neighbours right-to-left. */
export const name = (text, title = text) => h("bdi.name", { title }, text);

export const empty = (headline, ...advice) => h("div.empty", h("strong", headline), h("p", ...advice));

/** A track filled by `[class, fraction]` parts in turn, with an optional mark across it. */
export function bar(parts, mark = null) {
  const percent = (fraction) => `${(100 * Math.min(1, fraction || 0)).toFixed(2)}%`;
  const filled = parts.map(([kind, fraction]) => h(`span.${kind}`, { style: `width:${percent(fraction)}` }));
  return h("div.bar", h("div", filled), mark !== null && h("span.mark", { style: `left:${percent(mark)}` }));
}

/** Give `parent` these children. Nodes are reused, so that focus, selections and clicks survive. */
export function show(parent, ...children) {
  patchChildren(parent, [...h("div", children).childNodes]);
}

/** Call `action` with the value of `data-KEY` when an element that has one is clicked. */
export function onClick(parent, key, action) {
  parent.addEventListener("click", (event) => {
    const target = event.target.closest(`[data-${key}]`);
    if (target) action(target.dataset[key]);
  });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child != null);
}

function setAttribute(element, name, value) {
  // The security policy forbids the attribute, but allows the property.
  if (name === "style") element.style.cssText = value;
  else if (value !== false) element.setAttribute(name, value);
}

function patchChildren(parent, wanted) {
  const existing = [...parent.childNodes];
  wanted.forEach((node, index) => (existing[index] ? patch(existing[index], node) : parent.append(node)));
  for (const extra of existing.slice(wanted.length)) extra.remove();
}

function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) {
    node.replaceWith(wanted);
  } else if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
  } else {
    for (const name of node.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) !== value) setAttribute(node, name, value);
    }
    patchChildren(node, [...wanted.childNodes]);
  }
}
