// Numbers and durations as text.

export function formatNumber(value, significantDigits = 4) {
  if (value == null) return "–";
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-4 || magnitude >= 1e12)) return value.toExponential(significantDigits - 1);
  const isInteger = Number.isInteger(value) || magnitude >= 10 ** significantDigits;
  return value.toLocaleString("en", isInteger ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: significantDigits });
}

/** Format a score with its trailing zeros, so that a column of scores lines up. */
export function formatScore(value, significantDigits = 3) {
  if (!(value >= 1e-4 && value < 10 ** significantDigits)) return formatNumber(value, significantDigits);
  return value.toLocaleString("en", { minimumSignificantDigits: significantDigits, maximumSignificantDigits: significantDigits });
}

export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatEpochDays = (days) => new Date(days * 86_400_000).toISOString().slice(0, 10);

export function formatDuration(totalSeconds) {
  const seconds = Math.round(totalSeconds);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}
