#!/usr/bin/env node
import { Command, InvalidArgumentError, Option } from "commander";
import { CompileError } from "../../idl/index.ts";
import type { Side } from "../../idl/samples/programs.ts";
import { writeOutputs } from "../build/output-files.ts";
import { addPreprocessorOptions, type IdlFlags, toSourceOptions } from "./common/idl-options.ts";
import { createSourceReader, isPipe } from "./common/piped-sources.ts";
import { runProgram, UsageError } from "./common/run-program.ts";
import {
  type CompileJob,
  checkOutputExtension,
  checkOutputs,
  compileJob,
  getOutputPath,
} from "./icsgen/compile.ts";
import { addRpcgenFlags } from "./icsgen/rpcgen-flags.ts";
import { writeSample } from "./icsgen/sample.ts";
import { watchSources } from "./icsgen/watch.ts";

const EXAMPLES = `
Examples:
  icsgen calc.x                        writes calc.ts
  icsgen calc.x calc.svc -o calc.js    writes calc.js and calc.d.ts
  icsgen -Ss calc.x -o server.js       writes a sample server, and calc.js if it is missing
  icsgen -D UUID_LEN=16 -I include types.x remote.x -o remote.ts

Exit status: 0 for success, 1 for an error or a stale output, 2 for a usage error.`;

interface Flags extends IdlFlags {
  readonly output?: string;
  readonly watch?: boolean;
  readonly check?: boolean;
  readonly sample?: Side;
}

function parseSampleSide(letter: string, previous: Side | undefined): Side {
  if (previous) throw new InvalidArgumentError("Pass only one of -Ss and -Sc.");
  if (letter === "s") return "server";
  if (letter === "c") return "client";
  throw new InvalidArgumentError("Use -Ss for a server, or -Sc for a client.");
}

function checkOutputPath(files: string[], { output, sample }: Flags): void {
  if (output !== undefined) checkOutputExtension(output);
  else if (
    !sample &&
    files.some(isPipe) &&
    /^\/(dev|proc)\/(stdin|.*fd\/\d+)\.ts$/.test(getOutputPath({ files }))
  ) {
    throw new UsageError("cannot derive the output path from a pipe: pass -o");
  }
}

async function runIcsgen(files: string[], flags: Flags): Promise<void> {
  checkOutputPath(files, flags);
  const job: CompileJob = {
    files,
    output: flags.output,
    ...toSourceOptions(flags),
    read: await createSourceReader(files),
  };
  try {
    if (flags.sample) writeSample(job, flags.sample);
    else if (flags.watch) await watchSources(job);
    else if (flags.check) checkOutputs(compileJob(job));
    else writeOutputs(compileJob(job));
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    // No program-name prefix: editors expect the source location at the start of the line.
    console.error(error.message);
    process.exitCode = 1;
  }
}

const program = new Command("icsgen")
  .description("Compiles XDR/rpcgen files into one module of typed codecs and RPC stubs.")
  .argument("<files...>", ".x files, and any .svc files")
  .option(
    "-o, --output <file>",
    "a .ts or .mts file, or a .js or .mjs file plus its declarations (default: the first .x file, as .ts)",
  )
  .option("--watch", "recompile whenever a source file changes")
  .addOption(
    new Option("--check", "write nothing, and fail if an output is stale or missing").conflicts("watch"),
  )
  .addOption(
    new Option("-S, --sample <s|c>", "a sample server (-Ss) or client (-Sc), to -o or standard output")
      .argParser(parseSampleSide)
      .conflicts(["watch", "check"]),
  )
  .addHelpText("after", EXAMPLES)
  .action(runIcsgen);

await runProgram(addRpcgenFlags(addPreprocessorOptions(program)));
