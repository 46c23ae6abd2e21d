// From a count or a name to the panel that lists those things.

import { find, h, onClick } from "./dom.js";

const openers = new Map();

/** `open(words)` makes the panel in `section` show what the words find. */
export function offerPanel(panel, section, open) {
  openers.set(panel, (words) => {
    open(words);
    find("dialog[open]")?.close();
    section.scrollIntoView({ block: "nearest" });
  });
}

export function link(panel, words, ...children) {
  const target = JSON.stringify([panel, words]);
  return h("button.link", { "data-open": target, "data-key": target }, children);
}

onClick(document.body, "open", (target) => {
  const [panel, words] = JSON.parse(target);
  openers.get(panel)(words);
});
