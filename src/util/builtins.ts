/**
 * Loads Node's built-in modules on first use. A static `import` loads a module whether or not it is used, and also
 * evaluates all its lazy getters, which load further modules. Each of these imports took 0.5 to 5 ms of start-up.
 */

function memoize<Module>(load: () => Module): () => Module {
  let module: Module | undefined;
  return () => (module ??= load());
}

export const loadCrypto = memoize(() => process.getBuiltinModule("node:crypto"));
export const loadDgram = memoize(() => process.getBuiltinModule("node:dgram"));
export const loadDns = memoize(() => process.getBuiltinModule("node:dns/promises"));
export const loadFs = memoize(() => process.getBuiltinModule("node:fs"));
export const loadOs = memoize(() => process.getBuiltinModule("node:os"));
export const loadTls = memoize(() => process.getBuiltinModule("node:tls"));
export const loadUtil = memoize(() => process.getBuiltinModule("node:util"));
export const loadV8 = memoize(() => process.getBuiltinModule("node:v8"));
export const loadWorkerThreads = memoize(() => process.getBuiltinModule("node:worker_threads"));
