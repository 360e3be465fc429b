import { dirname, extname, join } from "node:path";
import { CompileError, type Diagnostic } from "../../idl/diagnostics.ts";
import { emitModule, loadSchema, type SourceOptions, toRelativeSpecifier } from "../../idl/index.ts";
import { readSource } from "../../idl/preprocess/files.ts";
import { describeValue } from "../../xdr/error.ts";
import { checkCompileOptions, checkStrings, MACRO_AND_INCLUDE_OPTIONS } from "./options.ts";

/** The options of `compileFiles`. */
export interface CompileOptions extends SourceOptions {
  /** The language of `code`. Default: `"js"`. */
  readonly language?: "js" | "ts";
  /** The module's directory, at which relative `extern` imports start. Default: that of the first `.x` file. */
  readonly outputDirectory?: string;
}

/** One error in the source files. */
export interface CompileDiagnostic extends Diagnostic {
  /** The error as `icsgen` prints it, with its source line. */
  readonly text: string;
}

/** The result of `compileFiles`. */
export interface CompileResult {
  /** The module. It is `undefined` exactly if there are `diagnostics`. */
  readonly code: string | undefined;
  /** The `.d.ts` text of a JavaScript module. It is `undefined` for TypeScript, and if there are `diagnostics`. */
  readonly declarations: string | undefined;
  readonly diagnostics: readonly CompileDiagnostic[];
  /** Each path that the compiler read or tried to read. The result can change only if one of them does. */
  readonly dependencies: readonly string[];
}

/**
 * Compiles `.x` and `.svc` files to one module, as `icsgen` does, and writes nothing. Errors in the files, and
 * failures to read them, are returned as `diagnostics`.
 *
 * @throws {TypeError} If `paths` or an option is invalid.
 */
export function compileFiles(paths: readonly string[], options: CompileOptions = {}): CompileResult {
  checkStrings("paths", paths);
  if (!paths?.length) throw new TypeError("'paths' must contain at least one path");
  checkCompileOptions(options, {
    ...MACRO_AND_INCLUDE_OPTIONS,
    read: true,
    language: true,
    outputDirectory: true,
  });
  const { language = "js", read = readSource } = options;
  const directory =
    options.outputDirectory ?? dirname(paths.find((path) => extname(path) !== ".svc") ?? paths[0]);
  const resolve = (specifier: string): string => toRelativeSpecifier(join(directory, "module"), specifier);
  const dependencies = new Set<string>();
  const readDependency = (path: string): string => {
    dependencies.add(path);
    const text: unknown = read(path);
    if (typeof text === "string") return text;
    throw new TypeError(`option 'read' must return a string, not ${describeValue(text)}`);
  };
  try {
    const schema = loadSchema(paths, { ...options, read: readDependency });
    return {
      code: emitModule(schema, { language, resolve }),
      declarations: language === "js" ? emitModule(schema, { language: "dts", resolve }) : undefined,
      diagnostics: [],
      dependencies: [...dependencies],
    };
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    const diagnostics = error.diagnostics.map((diagnostic, index) => ({
      ...diagnostic,
      text: error.texts[index],
    }));
    return { code: undefined, declarations: undefined, diagnostics, dependencies: [...dependencies] };
  }
}
