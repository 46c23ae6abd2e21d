// What the words in a search box mean. `search.py` gives them the same meaning.

const WORD = /(?:"(?:\\.|[^"\\])*"|\S)+/g;

/** The word that finds exactly this value. */
export const term = (key, value) => `${key}:${/[\s"\\]/.test(value) ? JSON.stringify(value) : value}`;

/** `role:eng` finds what is in `eng/web` too. */
export const rolePairs = (role) =>
  role.split("/").map((_, depth, parts) => `role:${parts.slice(0, depth + 1).join("/")}`);

/**
 * The items in which every word is found. `describe` gives an item's `{states, facts}`, where a fact is a name or
 * `key:value`. One of `allStates` and a `key:value` match exactly, and anything else matches a part of a fact.
 */
export function matching(items, text, describe, allStates = []) {
  const words = (text.toLowerCase().match(WORD) ?? []).map((word) => word.replace(/\\(["\\])|"/g, "$1"));
  if (!words.length) return items;
  return items.filter((item) => {
    const { states = [], facts } = describe(item);
    const lines = `\n${facts.join("\n")}\n`.toLowerCase();
    return words.every((word) => {
      const state = word.replace(/^state:/, "");
      if (allStates.includes(state)) return states.includes(state);
      const [, key, value] = /^([^:=]+)[:=](.*)$/.exec(word) ?? [];
      const end = value ? "\n" : "";
      return (key ? [`\n${key}:${value}${end}`, `\n${word}${end}`] : [word]).some((it) => lines.includes(it));
    });
  });
}
