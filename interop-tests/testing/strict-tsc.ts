import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { emitModule } from "../../idl/emit/index.ts";
import { emitSample } from "../../idl/samples/programs.ts";
import type { Schema } from "../../idl/schema.ts";

const ROOT = join(import.meta.dirname, "../..");

/** The checks that `tsc --init` does not enable. */
const OPTIONAL_CHECKS = {
  allowUnreachableCode: false,
  allowUnusedLabels: false,
  erasableSyntaxOnly: true,
  isolatedDeclarations: true,
  noFallthroughCasesInSwitch: true,
  noImplicitOverride: true,
  noImplicitReturns: true,
  noPropertyAccessFromIndexSignature: true,
  noUnusedLocals: true,
  noUnusedParameters: true,
  skipLibCheck: false,
};

/**
 * Type-checks modules, given by name, in one run under the config of `tsc --init` with every optional check on,
 * as a package that depends on the built `ics-rpc`. A name that ends in `.d` is a declaration file.
 * Returns tsc's output and exit status.
 */
export function runStrictTsc(modules: Readonly<Record<string, string>>): {
  status: number | null;
  output: string;
} {
  const directory = mkdtempSync(join(tmpdir(), "ics-tsc-"));
  try {
    const files = Object.keys(modules).map((name) => `${name}.mts`);
    const config = { extends: "./tsconfig.json", compilerOptions: OPTIONAL_CHECKS, files };
    writeFileSync(join(directory, "strict.json"), JSON.stringify(config));
    for (const [name, code] of Object.entries(modules)) writeFileSync(join(directory, `${name}.mts`), code);
    mkdirSync(join(directory, "node_modules"));
    symlinkSync(ROOT, join(directory, "node_modules/ics-rpc"), "junction");
    const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
    execFileSync(process.execPath, [tsc, "--init"], { cwd: directory });
    const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, "--noEmit", "-p", "strict.json"], {
      cwd: directory,
      encoding: "utf8",
    });
    return { status, output: stdout + stderr };
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/**
 * Emits the module and declarations of `schema`, and its samples if it has a program, as input for `runStrictTsc`.
 */
export function emitModules(name: string, schema: Schema): Record<string, string> {
  const sides = schema.programs.length > 0 ? (["server", "client"] as const) : [];
  return {
    [name]: emitModule(schema, { language: "ts" }),
    [`${name}-declared.d`]: emitModule(schema, { language: "dts" }),
    ...Object.fromEntries(
      sides.map((side) => [`${name}-${side}`, emitSample(schema, side, `./${name}.mjs`)]),
    ),
  };
}
