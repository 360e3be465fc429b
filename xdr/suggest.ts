const MAX_COMPARED_CHARS = 64;
/** Bounds the search time when a large file has many errors. */
const MAX_COMPARISONS = 2000;

/** Returns a "did you mean" hint with the candidate of smallest edit distance to `word`, if any is similar. */
export function suggestName(word: string, candidates: Iterable<string>): string | undefined {
  if (word.length > MAX_COMPARED_CHARS) return undefined;
  let closest: string | undefined;
  let maxDistance = Math.min(3, Math.floor(word.length / 3));
  let comparisonCount = 0;
  for (const candidate of candidates) {
    if (candidate === word || Math.abs(candidate.length - word.length) > maxDistance) continue;
    if (++comparisonCount > MAX_COMPARISONS) break;
    const distance = computeEditDistance(word.toLowerCase(), candidate.toLowerCase(), maxDistance);
    if (distance > maxDistance) continue;
    closest = candidate;
    maxDistance = distance - 1;
  }
  return closest && `did you mean '${closest}'?`;
}

/** Returns the edit distance, counting a transposition as one edit. Exits early above `maxDistance`. */
function computeEditDistance(a: string, b: string, maxDistance: number): number {
  let secondPreviousRow: number[] = [];
  let previousRow = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const substitutionCost = previousRow[j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1);
      const isTransposed = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row[j] = Math.min(
        previousRow[j] + 1,
        row[j - 1] + 1,
        substitutionCost,
        isTransposed ? secondPreviousRow[j - 2] + 1 : Infinity,
      );
    }
    if (Math.min(...row) > maxDistance) return Infinity;
    [secondPreviousRow, previousRow] = [previousRow, row];
  }
  return previousRow[b.length];
}
