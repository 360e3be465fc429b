/** A server with default limits, on the built package. It prints its addresses and limits as one line of JSON. */
import { setTimeout as sleep } from "node:timers/promises";
import { createNode } from "ics-rpc";
import { MEMORY_V1 } from "./memory.gen.ts";

/** Long enough for the arguments of concurrent calls to be live at the same time. */
const HANDLER_MS = 100;
const SHARED_BLOCK = new Uint8Array(2 ** 21).fill(1);

async function countElements(elements: unknown[]): Promise<number> {
  await sleep(HANDLER_MS);
  return elements.length;
}

const node = await createNode({ listen: ["tcp://127.0.0.1:0", "ics://127.0.0.1:0"] });
// Each rejected call and dropped connection is a fault, which would otherwise be printed.
node.on("fault", () => {});
node.serve(MEMORY_V1, {
  ECHO: (block) => block,
  READ_SHARED: (size) => SHARED_BLOCK.subarray(0, size),
  READ_FRESH: async (size) => new Uint8Array(size).fill(1),
  COUNT_OPAQUES: countElements,
  COUNT_STRINGS: countElements,
  COUNT_ARRAYS: countElements,
  COUNT_STRUCTS: countElements,
  COUNT_UNIONS: countElements,
  COUNT_OPTIONALS: countElements,
  COUNT_LINKS: countElements,
  COUNT_CHILDREN: ({ children }) => countElements(children),
});
const [tcp, ics] = node.addresses;
console.log(JSON.stringify({ addresses: { tcp, ics }, limits: node.ics.limits }));
