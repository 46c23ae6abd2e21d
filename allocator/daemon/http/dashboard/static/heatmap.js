// One square for each agent, on a canvas.

import { h, name, show } from "./dom.js";

const SHADES = 6;
const PREFERRED_HEIGHT = 240;
const [SMALLEST_CELL, LARGEST_CELL] = [2, 34];

/** Idle and full have shades of their own, and the other four cover a quarter each. */
const shadeOf = (used) => (used < 0 ? "inactive" : `heat-${used && 1 + Math.floor(used / 25)}`);

export const ramp = () => Array.from({ length: SHADES }, (_, shade) => h("i", { style: `background:var(--heat-${shade})` }));

export class HeatMap {
  #agents = [];
  #chosen = null;
  #cell = 1;
  #columns = 1;

  /** `choose` is called with the id of an agent that is clicked, or reached with the arrow keys. */
  constructor(canvas, tip, choose) {
    Object.assign(this, { canvas, tip, choose });
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => (tip.hidden = true));
    canvas.addEventListener("click", (event) => choose(this.#agentAt(event)?.id ?? null));
    canvas.addEventListener("keydown", (event) => this.#move(event));
    // Drawing changes the height, which an observer of size may not do within its own call.
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  /** Each agent is `{id, used}`. */
  show(agents, chosenId) {
    this.#agents = agents;
    this.#chosen = chosenId;
    this.#draw();
  }

  /** Sizes are in device pixels, so that every square is sharp. */
  #layOut() {
    const ratio = devicePixelRatio;
    const width = Math.floor(this.canvas.clientWidth * ratio);
    const fitting = Math.sqrt((width * PREFERRED_HEIGHT * ratio) / this.#agents.length);
    this.#cell = Math.ceil(Math.max(SMALLEST_CELL * ratio, Math.min(LARGEST_CELL * ratio, Math.floor(fitting))));
    this.#columns = Math.max(1, Math.floor(width / this.#cell));
    this.canvas.width = width;
    this.canvas.height = Math.ceil(this.#agents.length / this.#columns) * this.#cell;
  }

  #draw() {
    if (!this.canvas.clientWidth || !this.#agents.length) return;
    this.#layOut();
    const [cell, columns] = [this.#cell, this.#columns];
    const side = cell - (cell < 5 ? 0 : Math.ceil(cell / 12));
    const square = (index) => [(index % columns) * cell, Math.floor(index / columns) * cell, side, side];
    const context = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    for (const [shade, indices] of Map.groupBy(this.#agents.keys(), (index) => shadeOf(this.#agents[index].used))) {
      context.fillStyle = style.getPropertyValue(`--${shade}`);
      for (const index of indices) context.fillRect(...square(index));
    }
    const chosen = this.#chosenIndex();
    if (chosen < 0) return;
    for (const [colour, lineWidth] of [["--card", 5], ["--text", 2]]) {
      context.strokeStyle = style.getPropertyValue(colour);
      context.lineWidth = lineWidth * devicePixelRatio;
      context.strokeRect(...square(chosen));
    }
  }

  #chosenIndex() {
    return this.#chosen === null ? -1 : this.#agents.findIndex((agent) => agent.id === this.#chosen);
  }

  #agentAt({ offsetX, offsetY }) {
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor((offset * devicePixelRatio) / this.#cell));
    return column >= 0 && column < this.#columns ? this.#agents[row * this.#columns + column] : undefined;
  }

  #hover(event) {
    const agent = this.#agentAt(event);
    this.tip.hidden = !agent;
    if (!agent) return;
    show(this.tip, name(agent.id), h("b", agent.used < 0 ? "inactive" : `${agent.used}% used`));
    const left = Math.min(event.offsetX + 12, this.canvas.clientWidth - this.tip.offsetWidth);
    this.tip.style.cssText = `left:${left}px; top:${event.offsetY + 18}px`;
  }

  #move(event) {
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns };
    if (!(event.key in steps)) return;
    event.preventDefault();
    const from = this.#chosenIndex();
    const agent = this.#agents[from < 0 ? 0 : from + steps[event.key]];
    if (agent) this.choose(agent.id);
  }
}
