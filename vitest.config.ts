import { availableParallelism } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";

const source = (path: string): string => join(import.meta.dirname, path);

export default defineConfig(({ mode }) => ({
  // Generated modules import the package by name, and must meet the same classes as the tests do.
  resolve: {
    alias: [
      { find: /^ics-rpc$/, replacement: source("src/index.ts") },
      { find: /^ics-rpc\/ics$/, replacement: source("src/ics/index.ts") },
      { find: /^ics-rpc\/stubs$/, replacement: source("src/ics/stubs.ts") },
      { find: /^ics-rpc\/xdr$/, replacement: source("xdr/index.ts") },
    ],
  },
  test: {
    include: [`{src,xdr,idl,interop-tests,examples}/**/*${mode === "slow" ? ".slow" : ""}.test.ts`],
    // Vitest's default mode is "test". Any mode but that and "slow" selects both kinds of file.
    exclude: mode === "test" ? ["**/*.slow.test.ts"] : [],
    // Many tests wait on a process or a socket, so there are more workers than cores.
    maxWorkers: availableParallelism() + 2,
    coverage: {
      include: ["{src,xdr,idl}/**/*.ts"],
      exclude: ["**/*.gen.ts", "**/testing/**"],
      reporter: ["text-summary", "html"],
    },
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
}));
