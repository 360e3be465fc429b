import { existsSync, lstatSync, writeFileSync } from "node:fs";
import { basename, dirname, extname, join, resolve } from "node:path";
import { loadSchema, toRelativeSpecifier } from "../../../idl/index.ts";
import { emitSample, type Side } from "../../../idl/samples/programs.ts";
import type { Schema } from "../../../idl/schema.ts";
import {
  createCompileError,
  isUpToDate,
  removeExtension,
  wrapWriteError,
  writeOutputs,
} from "../../build/output-files.ts";
import { UsageError } from "../common/run-program.ts";
import { type CompileJob, compileJob, getOutputPath } from "./compile.ts";

/**
 * Prints a sample program, or writes it to `job.output` and generates any missing module in the same directory.
 * Throws a `CompileError`.
 */
export function writeSample(job: CompileJob, side: Side): void {
  const { files, output: path } = job;
  const stem = removeExtension(basename(getOutputPath({ files })));
  if (path === undefined) {
    process.stdout.write(generateSample(loadSchema(files, job), side, `./${stem}.ts`));
    return;
  }
  const module = join(dirname(path), stem + extname(path));
  const hint = "pass another path to -o";
  if (resolve(module) === resolve(path))
    throw new UsageError(`sample path '${path}' is the same as the generated module's path: ${hint}`);
  if (wrapWriteError(path, () => lstatSync(path, { throwIfNoEntry: false }))) {
    throw createCompileError(
      `cannot overwrite existing file '${path}' with a sample`,
      `remove the file, or ${hint}`,
    );
  }

  const outputs = compileJob({ ...job, output: module });
  const text = generateSample(loadSchema(files, job), side, toRelativeSpecifier(path, resolve(module)));
  // An existing module is never replaced, since it may have been generated from other files or macros.
  if (!existsSync(module)) writeOutputs(outputs);
  else if (!outputs.every(isUpToDate)) {
    throw createCompileError(
      `the sample would import '${module}', which differs from the module that these source files generate`,
      "pass the files and macros that the module was generated from, or regenerate the module",
    );
  }
  wrapWriteError(path, () => writeFileSync(path, text, { flag: "wx" }));
}

function generateSample(schema: Schema, side: Side, specifier: string): string {
  if (schema.programs.length === 0)
    throw createCompileError(
      `a sample ${side} requires a program definition, but the source files have none`,
    );
  return emitSample(schema, side, specifier);
}
