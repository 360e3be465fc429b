/** Regenerates the checked-in generated files. With `--check`, writes nothing, and fails if a file is stale. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { parseArgs } from "node:util";

/** Maps each generated module to its `icsgen` input files. */
const MODULES: Record<string, string[]> = {
  "src/ics/common/credentials.gen.ts": ["src/ics/common/credentials.x"],
  "src/ics/common/metadata.gen.ts": ["src/ics/common/metadata.x"],
  "src/inspection/inspection.gen.ts": ["src/inspection/inspection.x"],
  "src/transport/channels/wire.gen.ts": ["src/transport/channels/wire.x"],
  "src/rpcbind/rpcbind.gen.ts": ["src/rpcbind/rpcbind.x", "src/rpcbind/rpcbind.svc"],
  "src/testing/probe.gen.ts": ["src/testing/probe.x", "src/testing/probe.svc"],
  "examples/calc/calc.gen.ts": ["examples/calc/calc.x", "examples/calc/calc.svc"],
  "examples/gateway/shout.gen.js": ["examples/gateway/shout.x"],
  "bench/calls/bench.gen.js": ["bench/bench.x", "bench/calls/bench.svc"],
  "interop-tests/every-type/every-type.gen.ts": ["interop-tests/every-type/every-type.x"],
  "interop-tests/gss/echo.gen.ts": ["interop-tests/gss/echo.x"],
  "interop-tests/legacy/legacy.gen.ts": ["interop-tests/legacy/legacy.x", "interop-tests/legacy/legacy.svc"],
  "interop-tests/soak/testing/memory.gen.ts": ["interop-tests/soak/testing/memory.x"],
  "interop-tests/vxi11/vxi11.gen.ts": ["interop-tests/vxi11/vxi11.x"],
};

const GRAMMAR = "idl/parse/grammar.gen.ts";

const { check } = parseArgs({ options: { check: { type: "boolean" } } }).values;
process.chdir(join(import.meta.dirname, ".."));

function updateFile(path: string, text: string): void {
  if (existsSync(path) && readFileSync(path, "utf8").replaceAll("\r\n", "\n") === text) return;
  if (check) {
    console.error(`${path} is stale: run 'npm run generate'`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, text);
    console.log(`wrote ${path}`);
  }
}

const nearleyc = createRequire(import.meta.url).resolve("nearley/bin/nearleyc.js");
const grammar = execFileSync(process.execPath, [nearleyc, "idl/parse/grammar.ne"], { encoding: "utf8" });
updateFile(GRAMMAR, `// biome-ignore-all lint: nearley writes this file from grammar.ne\n${grammar}`);

// Imported dynamically, because the compiler loads the grammar that was regenerated above.
const { compileJob: compile } = await import("../src/cli/icsgen/compile.ts");
for (const [output, files] of Object.entries(MODULES)) {
  for (const { path, text } of compile({ files, output })) updateFile(path, text);
}
