import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** Forces garbage collection, and returns the bytes in use on the heap and in external buffers. */
export function measureLiveBytes(): number {
  // Unreachable buffers are freed on a background thread, which the second collection waits for.
  collectGarbage();
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
