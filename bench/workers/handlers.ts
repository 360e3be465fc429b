/** The module that `icsctl serve` runs. */

/** Runs `stepCount` steps of xorshift32. A handler that waited on the clock would scale even on one core. */
export function computeState(stepCount: number): number {
  let state = 1;
  for (let step = 0; step < stepCount; step++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
  }
  return state;
}

export const SIDE_V2 = { WORK: computeState };
