import { getLineAndColumn } from "../xdr/text/line-and-column.ts";
import { checkDefinitions } from "./check/check.ts";
import { Diagnostics } from "./diagnostics.ts";
import { tokenizeText } from "./parse/lexer.ts";
import { parseUnits } from "./parse/parser.ts";
import type { Schema } from "./schema.ts";

/**
 * Forbidding `"`, `#`, `%` and `/` excludes `extern` types, strings, directives, C passthrough lines and
 * comments.
 */
const FORBIDDEN_CHARACTER = /[^\w \n{}()<>[\];:,=*-]/;

/**
 * Compiles `text`, the `printDescription` output of an untrusted node. Skips the preprocessor, so no file is
 * read. Diagnostics use `sourceName` as the file name. Throws a `CompileError`.
 */
export function parseDescription(text: string, sourceName: string): Schema {
  const diagnostics = new Diagnostics();
  diagnostics.sources.set(sourceName, text);
  const offset = text.search(FORBIDDEN_CHARACTER);
  if (offset >= 0) {
    const at = { file: sourceName, ...getLineAndColumn(text, offset), length: 1 };
    diagnostics.abort(at, "a description may contain only types and programs");
  }
  return checkDefinitions(parseUnits([tokenizeText(sourceName, text)], diagnostics), [], diagnostics);
}
