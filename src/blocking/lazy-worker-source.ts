/**
 * Reads the built worker.source.ts on first use, since importing its text adds 3 ms to every start-up. In
 * package.json, `#worker-source` is this module's chunk under "node-addons", a condition that Node sets and bundlers do not.
 */
export function getWorkerSource(): string {
  const requireModule = process.getBuiltinModule("node:module").createRequire(import.meta.url);
  return requireModule("./worker-source.js").getWorkerSource();
}
