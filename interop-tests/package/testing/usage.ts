/** Type-checked with strict `tsc` against the installed package, and never executed. */
import { type Client, createNode, type Ticket } from "ics-rpc";
import { CALC_V1 } from "./calc.mjs";

await using node = await createNode();
const calc: Client<typeof CALC_V1> = node.client(CALC_V1, "memory://calc");

export const sum: number = await calc.ADD(2, 3, { timeoutMs: 500, priority: 1 });
export const ticket: Ticket<number> = calc.ADD.send(2, 3);
export const accepted: Promise<void> = calc.LOG.message("hello");
// @ts-expect-error An argument is missing.
calc.ADD(2);
// @ts-expect-error An argument has the wrong type.
calc.ADD(2, "3");
// @ts-expect-error There is no such option.
calc.ADD(2, 3, { timeout: 500 });
// @ts-expect-error There is no such procedure.
calc.SUBTRACT(2, 3);

node.serve(CALC_V1, { ADD: async (a, b, context) => a + b + context.priority, LOG: (line) => line.length });
// @ts-expect-error The result has the wrong type.
node.serve(CALC_V1, { ADD: (a, b) => `${a + b}` });
// @ts-expect-error There is no such procedure.
node.serve(CALC_V1, { SUBTRACT: () => 0 });
