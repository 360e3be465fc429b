import type { Handlers } from "ics-rpc";
import type { CALC_V1 } from "./calc.gen.ts";

export const handlers: Handlers<typeof CALC_V1> = {
  ADD: (a, b) => a + b,
  DIVIDE: (dividend, divisor) =>
    divisor === 0
      ? { ok: false, reason: "division by zero" }
      : { ok: true, result: { whole: Math.trunc(dividend / divisor), remainder: dividend % divisor } },
  LOG: (line) => console.log(`one-way message:  the server got ${JSON.stringify(line)}`),
};
