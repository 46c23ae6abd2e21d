// One square for each agent, on a canvas.

import { h, name, show } from "./dom.js";

const HEAT = ["heat-0", "heat-1", "heat-2", "heat-3", "heat-4", "heat-5"];
const NOT_IN_USE = { "-1": "inactive", "-2": "unreachable" };
const PREFERRED_HEIGHT = 240;
const [SMALLEST_CELL, LARGEST_CELL] = [2, 34];

/** Idle and full have shades of their own, and the other four cover a quarter each. Inactive comes last. */
const shadeOf = (used) => (used < 0 ? HEAT.length : used && 1 + Math.floor(used / 25));

export const ramp = () => HEAT.map((shade) => h("i", { style: `background:var(--${shade})` }));

export class HeatMap {
  #agents = [];
  #chosen = null;
  #cell = 1;
  #columns = 1;

  /** `choose` is called with the id of an agent that is clicked, or reached with the arrow keys. */
  constructor(canvas, tip, choose) {
    Object.assign(this, { canvas, tip, choose });
    // Unlike a pointer event, this rounds its position as a click does, so both name the same agent.
    canvas.addEventListener("mousemove", (event) => this.#hover(event));
    canvas.addEventListener("mouseleave", () => (tip.hidden = true));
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
    this.#cell = Math.ceil(
      Math.max(SMALLEST_CELL * ratio, Math.min(LARGEST_CELL * ratio, Math.floor(fitting))),
    );
    this.#columns = Math.max(1, Math.floor(width / this.#cell));
    this.canvas.width = width;
    this.canvas.height = Math.ceil(this.#agents.length / this.#columns) * this.#cell;
  }

  #draw() {
    if (!this.canvas.clientWidth || !this.#agents.length) return;
    this.#layOut();
    const { width, height } = this.canvas;
    const [cell, columns] = [this.#cell, this.#columns];
    const context = this.canvas.getContext("2d");
    context.imageSmoothingEnabled = false;
    context.drawImage(this.#miniature(), 0, 0, columns * cell, height);

    const side = cell - (cell < 5 ? 0 : Math.ceil(cell / 12));
    for (let x = side; x < width; x += cell) context.clearRect(x, 0, cell - side, height);
    for (let y = side; y < height; y += cell) context.clearRect(0, y, width, cell - side);

    const chosen = this.#chosenIndex();
    if (chosen < 0) return;
    for (const [colour, lineWidth] of [
      ["card", 5],
      ["text", 2],
    ]) {
      context.strokeStyle = this.#colour(colour);
      context.lineWidth = lineWidth * devicePixelRatio;
      context.strokeRect((chosen % columns) * cell, Math.floor(chosen / columns) * cell, side, side);
    }
  }

  /** One pixel for each agent. Enlarging that is much quicker than filling each square. */
  #miniature() {
    const rgba = [...HEAT, "inactive"].map((shade) => parseInt(`${this.#colour(shade).slice(1)}ff`, 16));
    const image = new ImageData(this.#columns, this.canvas.height / this.#cell);
    const pixels = new DataView(image.data.buffer);
    this.#agents.forEach(({ used }, index) => pixels.setUint32(4 * index, rgba[shadeOf(used)]));
    const miniature = new OffscreenCanvas(image.width, image.height);
    miniature.getContext("2d").putImageData(image, 0, 0);
    return miniature;
  }

  /** As #rrggbb, in the current theme. */
  #colour(variable) {
    return getComputedStyle(this.canvas).getPropertyValue(`--${variable}`).trim();
  }

  #chosenIndex() {
    return this.#chosen === null ? -1 : this.#agents.findIndex((agent) => agent.id === this.#chosen);
  }

  #agentAt({ offsetX, offsetY }) {
    const [column, row] = [offsetX, offsetY].map((offset) =>
      Math.floor((offset * devicePixelRatio) / this.#cell),
    );
    return column >= 0 && column < this.#columns ? this.#agents[row * this.#columns + column] : undefined;
  }

  #hover(event) {
    const agent = this.#agentAt(event);
    this.tip.hidden = !agent;
    if (!agent) return;
    show(this.tip, name(agent.id), h("b", NOT_IN_USE[agent.used] ?? `${agent.used}% used`));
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
