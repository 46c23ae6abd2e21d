// Numbers in words, rounded as the commands round them.

const LABELS = new Map([
  ["cpus", "CPUs"],
  ["mem", "Memory"],
  ["disk", "Disk"],
  ["gpus", "GPUs"],
]);
const SIZES = ["MiB", "GiB", "TiB", "PiB"];
const SPANS = [
  ["days", 86_400],
  ["h", 3600],
  ["min", 60],
];

/** As in Python, a number's exact value is rounded, and a tie goes to the even digit: 6.25 gives 6.2. */
function rounding(maximumFractionDigits, minimumFractionDigits = 0) {
  const options = { maximumFractionDigits, minimumFractionDigits, roundingMode: "halfEven" };
  const { format } = new Intl.NumberFormat("en", options);
  return (number) => format((number ?? 0).toFixed(60));
}

const [tenths, hundredths, thousandths] = [rounding(1, 1), rounding(2), rounding(3)];
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export const count = rounding(0);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const seconds = (number) => `${thousandths(number)} s`;
export const percent = (fraction) => `${tenths(100 * fraction)}%`;
export const label = (resource) => LABELS.get(resource) ?? resource;
export { thousandths as number };

/** Compares as people count: web-2 comes before web-10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** Safe for a resource called `constructor`, too. */
export const amountIn = (amounts, resource) => (Object.hasOwn(amounts, resource) ? amounts[resource] : null);

/** The names in these mappings, the familiar ones first. */
export function resourceNames(...mappings) {
  const names = new Set(mappings.flatMap(Object.keys));
  return [...new Set([...LABELS.keys(), ...names])].filter((name) => names.has(name));
}

export function amount(resource, value) {
  if (!value || (resource !== "mem" && resource !== "disk")) return thousandths(value);
  const power = SIZES.findLastIndex((_, index) => index === 0 || value >= 1024 ** index);
  return `${(power ? hundredths : thousandths)(value / 1024 ** power)}\u00a0${SIZES[power]}`;
}

/** `CPUs 2, Memory 1 GiB`. */
export const amounts = (values) =>
  resourceNames(values)
    .map((resource) => `${label(resource)}\u00a0${amount(resource, values[resource])}`)
    .join(", ");

export function duration(time) {
  if (time < 1) return `${threeDigits(1000 * time)} ms`;
  const [unit, size] = SPANS.find(([, size]) => time >= 2 * size) ?? [];
  return unit ? `${count(Math.floor(time / size))} ${unit}` : `${threeDigits(time)} s`;
}

/** How `time` lies from `now`, both on the allocator's clock. */
export function relative(time, now) {
  if (time > now) return `in ${duration(time - now)}`;
  return now - time < 1 ? "just now" : `${duration(Math.floor(now - time))} ago`;
}
