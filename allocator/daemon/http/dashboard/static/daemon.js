// Asking the daemon, and asking again without loading it.

export const TYPING_PAUSE_MS = 200;
const PATIENCE_MS = 15_000;
const REST_MS = 1000;
const LONGEST_REST_MS = 60_000;

/** Why a request failed, in words for the banner. `status` is 0 if nothing answered. */
export class Trouble extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The daemon's milliseconds of work for the load that has this signal. */
const costs = new WeakMap();

export async function read(feed, parameters, signal) {
  const patience = AbortSignal.timeout(PATIENCE_MS);
  const path = `dashboard/${feed}?${new URLSearchParams(parameters)}`;
  const { answer, headers } = await request(path, { signal: AbortSignal.any([signal, patience]) });
  costs.set(signal, Number(headers.get("Server-Timing")?.split("=")[1] ?? 0));
  return answer;
}

export function advanceClock(seconds) {
  const headers = { "Content-Type": "application/json" };
  return request("clock", { method: "POST", headers, body: JSON.stringify({ advance: seconds }) });
}

async function request(path, options) {
  // `fetch` refuses a relative address on a page that was opened as user:secret@host.
  const address = new URL(path, location.origin + location.pathname);
  let response, text;
  try {
    response = await fetch(address, { ...options, redirect: "manual" });
    text = await response.text();
  } catch {
    throw new Trouble("The daemon is not answering.", 0);
  }
  if (response.ok) return { answer: JSON.parse(text), headers: response.headers };
  if (response.type === "opaqueredirect") {
    throw new Trouble("This daemon is standing by.", 307);
  }
  if (response.status === 401) throw new Trouble("You are not signed in.", 401);
  throw new Trouble(`The daemon answered ${response.status}: ${text.trim().slice(0, 300)}.`, response.status);
}

/** Something that is loaded again and again, for as long as the page can be seen. */
export class Feed {
  static all = [];
  static refreshAll = () => Feed.all.forEach((feed) => feed.refresh());

  trouble = null;
  loaded = false;
  #readAt = performance.now();
  #lastCostMs = 0;
  #running = new AbortController();
  #timer;

  /** Between loads it rests a second or, if that is longer, `restFactor` times what a load costs. */
  constructor(panel, load, { restFactor = 30 } = {}) {
    Object.assign(this, { panel, load, restFactor });
    Feed.all.push(this);
  }

  /** The milliseconds since the last load that worked began. */
  get age() {
    return performance.now() - this.#readAt;
  }

  /** Drop any load that is underway, and start another. */
  refresh(afterMs = 0) {
    clearTimeout(this.#timer);
    this.#running.abort();
    if (!document.hidden) this.#timer = setTimeout(() => this.#run(), afterMs);
  }

  async #run() {
    const { signal } = (this.#running = new AbortController());
    const started = performance.now();
    let trouble = null;
    try {
      await this.load(signal);
    } catch (error) {
      trouble = error;
      if (!(error instanceof Trouble)) reportError(error);
    }
    if (signal.aborted) return;
    this.trouble = trouble;
    // One costly load may only mean that the daemon was busy, so it takes two to earn a long rest.
    const costMs = costs.get(signal) ?? 0;
    const earnedMs = Math.min(LONGEST_REST_MS, this.restFactor * Math.min(costMs, this.#lastCostMs));
    this.#lastCostMs = costMs;
    if (!trouble) [this.loaded, this.#readAt] = [true, started];
    // Each request that is refused would bring up the browser's password prompt again.
    if (trouble?.status !== 401) this.refresh(Math.max(REST_MS, earnedMs));
  }
}

document.addEventListener("visibilitychange", Feed.refreshAll);
