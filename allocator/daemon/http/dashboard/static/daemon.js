// Asking the daemon, and asking again without loading it.

const PATIENCE_MS = 15_000;
const LONGEST_REST_MS = 30_000;

/** Why a request failed, in words for the banner. `status` is 0 if nothing answered. */
export class Trouble extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function read(feed, parameters, signal) {
  const patience = AbortSignal.timeout(PATIENCE_MS);
  return request(`dashboard/${feed}?${new URLSearchParams(parameters)}`, {
    signal: signal ? AbortSignal.any([signal, patience]) : patience,
  });
}

export async function readPages(feed, parameters, signal) {
  const pages = [];
  for (let after = ""; after !== null; after = pages.at(-1).next) {
    pages.push(await read(feed, { ...parameters, after }, signal));
  }
  return pages;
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
  if (response.ok) return JSON.parse(text);
  if (response.type === "opaqueredirect") {
    throw new Trouble("This daemon is standing by. Reload the page to go to the leader.", 307);
  }
  if (response.status === 401) throw new Trouble("You are not signed in. Reload the page to sign in.", 401);
  throw new Trouble(`The daemon answered ${response.status}: ${text.trim().slice(0, 300)}.`, response.status);
}

/** Something that is loaded again and again, for as long as the page can be seen. */
export class Feed {
  static all = [];
  static onOutcome = () => {};
  static refreshAll = () => Feed.all.forEach((feed) => feed.refresh());

  trouble = null;
  #running = new AbortController();
  #timer;

  /** Between loads it rests `restMs` or, if that is longer, `restFactor` times what the last one took. */
  constructor(load, { restMs, restFactor = 10 }) {
    Object.assign(this, { load, restMs, restFactor });
    Feed.all.push(this);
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
    const earned = trouble ? 0 : Math.min(LONGEST_REST_MS, this.restFactor * (performance.now() - started));
    // Each request that is refused would bring up the browser's password prompt again.
    if (trouble?.status !== 401) this.refresh(Math.max(this.restMs, earned));
    Feed.onOutcome();
  }
}

document.addEventListener("visibilitychange", Feed.refreshAll);
