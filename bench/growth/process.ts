// Usage: `process.ts ROW SIZE`. Responds to the input line `time MS` with the nanoseconds per item, and to
// `memory COUNT` with the bytes per item while COUNT fixtures are retained.
import { setTimeout as sleep } from "node:timers/promises";
import { createTrial } from "../calls/trial.ts";
import { createArray } from "../codecs/workloads.ts";
import { measureLiveBytes } from "../memory.ts";
import { serveRequests } from "../worker.ts";
import { ROWS } from "./rows.ts";

/** Previously closed sockets release their memory only in later event loop iterations. */
const SETTLE_MS = 100;

const [row] = ROWS.filter(({ name }) => name === process.argv[2]);
const size = Number(process.argv[3]);
const timedFixture = await row.createFixture(size);
const trial = createTrial({}, timedFixture.run, () => {});
/** Declared at module scope, so that the optimizer cannot release the values early. */
const retained: unknown[] = [];

async function measureMemory(copyCount: number): Promise<number> {
  const fixtures = await Promise.all(createArray(copyCount, () => row.createFixture(size)));
  await sleep(SETTLE_MS);
  const before = measureLiveBytes();
  for (const fixture of fixtures) retained.push(await fixture.retainItems());
  const bytes = measureLiveBytes() - before;
  retained.length = 0;
  for (const fixture of fixtures) await fixture.close?.();
  return bytes / copyCount;
}

await serveRequests(async (line) => {
  const [metric, amount] = line.split(" ");
  return (await (metric === "time" ? trial : measureMemory)(Number(amount))) / size;
});
