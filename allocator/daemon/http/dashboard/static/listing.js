// A table that draws one page of its rows, however many there are.

import { h, onClick, show } from "./dom.js";
import { count } from "./format.js";

const ROWS_PER_PAGE = 15;

export class Listing {
  #first = 0;

  /** `redraw` is called when the reader turns the page or types in the section's search box. */
  constructor(section, redraw) {
    this.element = section.querySelector(".listing");
    this.search = section.querySelector("input");
    this.search.addEventListener("input", () => {
      this.rewind();
      redraw();
    });
    onClick(this.element, "turn", (pages) => {
      this.#first += pages * ROWS_PER_PAGE;
      redraw();
    });
  }

  rewind() {
    this.#first = 0;
  }

  /** The items whose text holds every word in the search box. */
  matching(items, textOf) {
    const words = this.search.value.toLowerCase().match(/\S+/g);
    if (!words) return items;
    return items.filter((item) => {
      const text = textOf(item).toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  show(items, { headings, row, otherwise }) {
    if (!items.length) return show(this.element, otherwise);
    const lastPage = Math.floor((items.length - 1) / ROWS_PER_PAGE) * ROWS_PER_PAGE;
    const first = (this.#first = Math.min(this.#first, lastPage));
    const page = items.slice(first, first + ROWS_PER_PAGE);
    const pager = h(
      "div.pager",
      `${count(first + 1)}–${count(first + page.length)} of ${count(items.length)}`,
      h("button", { "data-turn": -1, disabled: first === 0 }, "Previous"),
      h("button", { "data-turn": 1, disabled: first === lastPage }, "Next"),
    );
    const table = h(
      "table",
      h("thead", h("tr", headings)),
      h(
        "tbody",
        page.map((item) => row(item)),
      ),
    );
    show(this.element, h("div.scrolls", table), lastPage > 0 && pager);
  }
}
