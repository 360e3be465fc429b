import * as fc from "fast-check";
import { expect, test } from "vitest";
import { SequenceWindow, WINDOW_SIZE } from "./sequence-window.ts";

test("a number is accepted exactly if it is new and not below the window", () => {
  const step = fc.tuple(fc.integer({ min: -2, max: 2 }), fc.integer({ min: -3, max: 3 }));
  const property = fc.property(
    fc.array(step, { size: "medium" }),
    fc.constantFrom(0, 2 ** 31 - 1e7),
    (steps, first) => {
      const [window, seen] = [new SequenceWindow(), new Set<number>()];
      for (const [windowCount, offset] of steps) {
        const highest = Math.max(-1, ...seen);
        const number = Math.max(0, Math.max(highest, first) + windowCount * WINDOW_SIZE + offset);
        expect(window.acceptNumber(number)).toBe(!seen.has(number) && number > highest - WINDOW_SIZE);
        seen.add(number);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});
