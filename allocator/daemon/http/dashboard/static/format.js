// Numbers in words.

const upTo = (maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }).format;
const [whole, tenths, thousandths] = [0, 1, 3].map(upTo);
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

const LABELS = new Map([
  ["cpus", "CPUs"],
  ["mem", "Memory"],
  ["disk", "Disk"],
  ["gpus", "GPUs"],
]);
const SIZES = ["MiB", "GiB", "TiB", "PiB", "EiB"];

export const count = (number) => whole(number ?? 0);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const seconds = (number) => `${thousandths(number)} s`;
export const label = (resource) => LABELS.get(resource) ?? resource;

/** Compares as people count: web-2 comes before web-10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** Safe for a resource called `constructor`, too. */
export const amountIn = (amounts, resource) => (Object.hasOwn(amounts, resource) ? amounts[resource] : null);

/** The names in these mappings, the familiar ones first. */
export function resourceNames(...mappings) {
  const names = new Set(mappings.flatMap(Object.keys));
  return [...new Set([...LABELS.keys(), ...names])].filter((name) => names.has(name));
}

export function percent(fraction) {
  return fraction > 0 && fraction < 0.001 ? "<0.1%" : `${tenths(100 * fraction)}%`;
}

export function amount(resource, value) {
  if (resource !== "mem" && resource !== "disk") return (value < 100 ? thousandths : whole)(value ?? 0);
  if (!value) return "0";
  const power = Math.max(0, Math.min(SIZES.length - 1, Math.floor(Math.log2(value) / 10)));
  const scaled = value / 1024 ** power;
  return `${(scaled < 100 ? threeDigits : whole)(scaled)} ${SIZES[power]}`;
}

export function duration(time) {
  if (time < 1) return `${threeDigits(1000 * time)} ms`;
  if (time < 120) return `${tenths(time)} s`;
  if (time < 7200) return `${whole(time / 60)} min`;
  return time < 172800 ? `${whole(time / 3600)} h` : `${whole(time / 86400)} days`;
}

/** How `time` lies from `now`, both on the allocator's clock. */
export function relative(time, now) {
  if (time > now) return `in ${duration(time - now)}`;
  return now - time < 1 ? "just now" : `${duration(Math.floor(now - time))} ago`;
}
