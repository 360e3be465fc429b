import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  createUnplugin,
  type UnpluginBuildContext,
  type UnpluginContext,
  type UnpluginInstance,
} from "unplugin";
import { CompileError } from "../../idl/diagnostics.ts";
import { type CompileDiagnostic, type CompileOptions, compileFiles } from "./compiler.ts";
import { DependencyWatcher } from "./dependency-watcher.ts";
import { checkCompileOptions, MACRO_AND_INCLUDE_OPTIONS } from "./options.ts";
import { isUpToDate, removeExtension, writeOutputs } from "./output-files.ts";

/** The options of the plugin. They apply to every imported `.x` file. */
export interface PluginOptions extends Pick<CompileOptions, "defines" | "undefines" | "includeDirs"> {
  /** Whether to write `NAME.d.x.ts` beside `NAME.x`, where TypeScript looks for its types. Default: true. */
  readonly declarations?: boolean;
}

type LoadContext = UnpluginBuildContext & UnpluginContext;

function reportDiagnostics(context: LoadContext, diagnostics: readonly CompileDiagnostic[]): void {
  const { span } = diagnostics[0];
  // One error for all, because `error` throws in Rollup and Vite. Bundlers count columns from 0.
  context.error({
    message: diagnostics.map(({ text }) => text).join("\n"),
    loc: span && { file: resolve(span.file), line: span.line, column: span.column - 1 },
  });
}

function writeDeclarations(context: LoadContext, sourcePath: string, text: string): void {
  const output = { path: `${removeExtension(sourcePath)}.d.x.ts`, text };
  try {
    // Rewriting an unchanged file would trigger file watchers.
    if (!isUpToDate(output))
      writeOutputs([output], "remove the file, or set the plugin's option 'declarations' to false");
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    // The bundle does not need the file, and the source directory may be read-only.
    context.warn(error.message);
  }
}

function loadModule(
  context: LoadContext,
  watcher: DependencyWatcher,
  path: string,
  { declarations = true, ...options }: PluginOptions,
): string {
  const servicePath = `${removeExtension(path)}.svc`;
  const result = compileFiles(existsSync(servicePath) ? [path, servicePath] : [path], options);
  watcher.watchDependencies(
    context,
    path,
    new Set([servicePath, ...result.dependencies].map((each) => resolve(each))),
  );
  if (result.code === undefined) {
    reportDiagnostics(context, result.diagnostics);
    // esbuild discards the error and the watched files of a hook that returns nothing.
    return "";
  }
  if (declarations && !/[/\\]node_modules[/\\]/.test(path))
    writeDeclarations(context, path, result.declarations as string);
  return result.code;
}

/**
 * Compiles each imported `.x` file, with the `.svc` file of the same name if there is one. Pass `icsRpc.vite()`,
 * `.esbuild()`, `.rollup()` or `.webpack()` to the bundler. Each takes `PluginOptions`, and throws a `TypeError`
 * for an invalid one.
 */
const icsRpc: UnpluginInstance<PluginOptions | undefined, false> = createUnplugin((options = {}) => {
  checkCompileOptions(options, { ...MACRO_AND_INCLUDE_OPTIONS, declarations: true });
  const watcher = new DependencyWatcher();
  return {
    name: "ics-rpc",
    load: {
      filter: { id: { include: /\.x$/, exclude: /^\0/ } },
      handler(path) {
        return loadModule(this, watcher, path, options);
      },
    },
    vite: watcher.viteHooks,
    esbuild: { onLoadFilter: /\.x$/, loader: "js" },
  };
});

export default icsRpc;
