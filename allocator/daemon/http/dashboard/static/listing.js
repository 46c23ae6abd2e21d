// Tables. A column is `{title, cell(item), compare?, number?, hint?}`, and every item has a `key`.

import { h, onClick, show } from "./dom.js";
import { count, naturally } from "./format.js";

const ROWS_PER_PAGE = 15;

export const byText = (text) => (a, b) => naturally(text(a), text(b));
export const largestFirst = (field) => (a, b) => (b[field] ?? -1) - (a[field] ?? -1);

/** In a narrow window a row wraps, and each cell shows its column's title. */
export function table(columns, items, order = {}) {
  const cell = (item, { title, number, cell }) =>
    h(number ? "td.number" : "td", { "data-title": title || false }, cell(item));
  const row = (item) =>
    h(
      "tr",
      { "data-key": item.key },
      columns.map((column) => cell(item, column)),
    );
  const headings = columns.map((column) => heading(column, order));
  return h("div.scrolls", h("table", h("thead", h("tr", headings)), h("tbody", items.map(row))));
}

export function pager(words, canGoBack, canGoOn) {
  return h(
    "div.pager",
    words,
    h("button", { "data-turn": -1, disabled: !canGoBack }, "Previous"),
    h("button", { "data-turn": 1, disabled: !canGoOn }, "Next"),
  );
}

function heading({ title = "", heading = title, hint = false, number = false, compare }, order) {
  const sorted = order.title === title && (number === order.reversed ? "ascending" : "descending");
  const words = compare ? h("button", { "data-sort": title }, heading) : heading;
  return h(number ? "th.number" : "th", { title: hint, "aria-sort": sorted }, words);
}

/** A table that the page sorts, and of which it draws one page however many rows there are. */
export class Listing {
  #first = 0;
  #order;

  /** `redraw` is called when the reader sorts, turns the page or types in the search box. */
  constructor(element, search, sortedBy, redraw) {
    Object.assign(this, { element, search });
    this.#order = { title: sortedBy, reversed: false };
    const drawFrom = (first) => {
      this.#first = first;
      redraw();
    };
    this.lookFor = (words) => {
      search.value = words;
      drawFrom(0);
    };
    search.addEventListener("input", () => drawFrom(0));
    onClick(element, "turn", (pages) => drawFrom(this.#first + pages * ROWS_PER_PAGE));
    onClick(element, "sort", (title) => {
      this.#order = { title, reversed: this.#order.title === title && !this.#order.reversed };
      drawFrom(0);
    });
  }

  /** In the order that the reader chose. */
  sorted(items, columns) {
    const { compare } = columns.find(({ title }) => title === this.#order.title);
    const sign = this.#order.reversed ? -1 : 1;
    return items.toSorted((a, b) => sign * compare(a, b) || naturally(a.key, b.key));
  }

  show(items, columns, otherwise) {
    if (!items.length) return show(this.element, otherwise);
    const lastPage = Math.floor((items.length - 1) / ROWS_PER_PAGE) * ROWS_PER_PAGE;
    const first = (this.#first = Math.min(this.#first, lastPage));
    const page = items.slice(first, first + ROWS_PER_PAGE);
    const range = `${count(first + 1)}–${count(first + page.length)} of ${count(items.length)}`;
    // The row with the focus stays, even when the order would take it to another page.
    const focused = this.element.querySelector("tbody tr:focus-within")?.dataset.key;
    if (focused && !page.some(({ key }) => key === focused))
      page.push(...items.filter(({ key }) => key === focused));
    show(
      this.element,
      table(columns, page, this.#order),
      lastPage > 0 && pager(range, first > 0, first < lastPage),
    );
  }
}
