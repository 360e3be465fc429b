import { CompileError, type Diagnostic, parseSchema, type SourceOptions } from "../index.ts";
import { type Type, type TypeDefinition, UNBOUNDED } from "../schema.ts";

/** Creates a `read` option that returns the in-memory `files`. */
export function createFileReader(files: Record<string, string>): (path: string) => string {
  return (path) => {
    if (!(path in files)) throw new Error("no such file");
    return files[path];
  };
}

/** Returns the `CompileError` that compiling `source` throws. */
export function catchCompileError(source: string, options?: SourceOptions): CompileError {
  try {
    parseSchema(source, options);
  } catch (error) {
    if (error instanceof CompileError) return error;
    throw error;
  }
  throw new Error("expected source to fail with a CompileError");
}

/** Returns the errors of `source`, each formatted as `line:column message (hint)`. */
export function getCompileErrors(source: string, options?: SourceOptions): string[] {
  const formatError = ({ span, message, hint }: Diagnostic) =>
    `${span ? `${span.line}:${span.column} ` : ""}${message}${hint ? ` (${hint})` : ""}`;
  return catchCompileError(source, options).diagnostics.map(formatError);
}

/** Compiles `source`, and returns its constant values by name. */
export function compileConstants(source: string, options?: SourceOptions): Record<string, bigint | string> {
  return Object.fromEntries(parseSchema(source, options).constants.map(({ name, value }) => [name, value]));
}

/** Compiles `source`, and returns its types by name, in the notation of `formatShortType`. */
export function compileTypes(source: string, options?: SourceOptions): Record<string, string> {
  return Object.fromEntries(
    parseSchema(source, options).types.map((type) => [type.name, formatDefinition(type)]),
  );
}

/** Formats `type` in a compact notation, such as `u32`, `string<8>` or `item*`. */
export function formatShortType(type: Type): string {
  const formatDimension = (fixed: boolean, n: number) => (fixed ? `[${n}]` : `<${n === UNBOUNDED ? "" : n}>`);
  switch (type.kind) {
    case "int":
      return type.signed === "either" ? "char" : `${type.signed ? "i" : "u"}${type.bits}`;
    case "hyper":
      return type.signed ? "i64" : "u64";
    case "opaque":
      return `opaque${formatDimension(type.fixed, type.size)}`;
    case "string":
      return `string${formatDimension(false, type.size)}`;
    case "array":
      return formatShortType(type.element) + formatDimension(type.fixed, type.size);
    case "optional":
      return `${formatShortType(type.element)}*`;
    case "named":
      return type.definition.name;
    default:
      return type.kind;
  }
}

function formatDefinition(definition: TypeDefinition): string {
  const formatField = ({ name, type }: { name: string; type: Type }) => `${name}: ${formatShortType(type)}`;
  switch (definition.kind) {
    case "typedef":
      return formatShortType(definition.type);
    case "extern":
      return `from ${definition.module}`;
    case "enum":
      return `${definition.open ? "open " : ""}${definition.members.map((m) => `${m.name}=${m.value}`).join(" ")}`;
    case "struct":
      return `{${definition.fields.map(formatField).join(", ")}}${definition.link ? ` linked by ${definition.link.name}` : ""}`;
    case "union": {
      const arms = definition.arms.map(
        (arm) =>
          `${arm.labels.map(({ value }) => value).join(",") || "default"} ${arm.field ? formatField(arm.field) : "void"}`,
      );
      return [formatField(definition.discriminant), ...arms].join(" | ");
    }
  }
}

/** Joins the results of `count` calls of `createLine` with newlines. */
export function generateLines(count: number, createLine: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => createLine(index)).join("\n");
}
