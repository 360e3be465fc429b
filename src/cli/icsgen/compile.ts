import { existsSync } from "node:fs";
import { dirname, extname } from "node:path";
import { CompileError, type SourceOptions } from "../../../idl/index.ts";
import { compileFiles } from "../../build/compiler.ts";
import { isUpToDate, type OutputFile, removeExtension } from "../../build/output-files.ts";
import { UsageError } from "../common/run-program.ts";

/** One run of the compiler. */
export interface CompileJob extends SourceOptions {
  /** The `.x` and `.svc` files that compile to one module. */
  readonly files: readonly string[];
  /**
   * The output path, whose extension selects the language. Default: the first `.x` file's path, ending in
   * `.ts`.
   */
  readonly output?: string;
}

/** Maps each supported output extension to that of its declarations. TypeScript needs none. */
const DECLARATION_EXTENSIONS = new Map([
  [".ts", undefined],
  [".mts", undefined],
  [".js", ".d.ts"],
  [".mjs", ".d.mts"],
]);

/** Returns the path of the module that the job generates. */
export function getOutputPath({ files, output }: CompileJob): string {
  return output ?? `${removeExtension(files.find((file) => extname(file) !== ".svc") ?? files[0])}.ts`;
}

/** Throws a `UsageError` if the extension of the path `output` is unsupported. */
export function checkOutputExtension(output: string): void {
  if (DECLARATION_EXTENSIONS.has(extname(output)) && !/\.d\.m?ts$/.test(output)) return;
  throw new UsageError(`unsupported extension in output path '${output}': expected .ts, .mts, .js or .mjs`);
}

/** Compiles a job in memory. Throws a `CompileError`. */
export function compileJob(job: CompileJob): OutputFile[] {
  const { files, defines, undefines, includeDirs, read } = job;
  const path = getOutputPath(job);
  checkOutputExtension(path);
  const declarationExtension = DECLARATION_EXTENSIONS.get(extname(path));
  const { code, declarations, diagnostics } = compileFiles(files, {
    defines,
    undefines,
    includeDirs,
    read,
    language: declarationExtension ? "js" : "ts",
    outputDirectory: dirname(path),
  });
  if (code === undefined) throw new CompileError(diagnostics);
  const outputs = [{ path, text: code }];
  if (declarations !== undefined)
    outputs.push({ path: removeExtension(path) + declarationExtension, text: declarations });
  return outputs;
}

/** Throws a `CompileError` that names each output that is stale or missing. */
export function checkOutputs(outputs: readonly OutputFile[]): void {
  const diagnostics = outputs
    .filter((output) => !isUpToDate(output))
    .map(({ path }) => ({
      message: `'${path}' is ${existsSync(path) ? "stale" : "missing"}`,
      hint: "run the same command without --check",
    }));
  if (diagnostics.length > 0) throw new CompileError(diagnostics);
}
