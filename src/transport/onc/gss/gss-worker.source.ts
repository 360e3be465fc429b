/** Returns a script that runs gss-worker.ts. In the built package, it is the bundled text of that file. */
export function getWorkerSource(): string {
  return `require(${JSON.stringify(`${import.meta.dirname}/gss-worker.ts`)})`;
}
