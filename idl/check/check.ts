import type { Diagnostics } from "../diagnostics.ts";
import type { Parsed } from "../parse/parser.ts";
import type { CDefine } from "../preprocess/preprocess.ts";
import type { Schema } from "../schema.ts";
import { checkEmptyTypes } from "./empty-types.ts";
import { resolveUnionLabels } from "./labels.ts";
import { Programs } from "./programs.ts";
import { checkContainment, detectLinkedLists } from "./recursion.ts";
import { applyServices } from "./services.ts";
import { Types } from "./types.ts";
import { Values } from "./values.ts";

/** Resolves and checks parsed definitions. Throws a `CompileError` if `diagnostics` contains any error. */
export function checkDefinitions(
  { definitions, skipped }: Parsed,
  cDefines: readonly CDefine[],
  diagnostics: Diagnostics,
): Schema {
  const values = new Values(skipped, diagnostics);
  const types = new Types(values, skipped, diagnostics);
  const programs = new Programs(types, values, diagnostics);

  for (const { definition, namespaces } of definitions) {
    if (definition.kind === "extern") types.declareExtern(definition, definition.module, namespaces);
  }
  for (const { definition, namespaces } of definitions) {
    if (definition.kind === "const") values.declareConstant(definition, definition.value, namespaces);
    if (definition.kind === "typedef") types.declareType(definition, namespaces);
    if (definition.kind === "program") programs.declareProgram(definition, namespaces);
  }
  values.declareCDefines(cDefines);
  types.declareCAliases(cDefines);

  types.defineTypes();
  checkContainment(types.symbols, diagnostics);
  resolveUnionLabels(types, values, diagnostics);
  detectLinkedLists(types.symbols);
  const defined = programs.buildPrograms();
  applyServices(definitions, { types, values, programs, skipped, diagnostics });
  const schema = { constants: values.buildConstants(), types: types.definitions, programs: defined };
  diagnostics.throwIfFailed();
  // Repeats the check, because labels and `open` marks determine whether a default arm can terminate a
  // recursive union.
  checkContainment(types.symbols, diagnostics);
  diagnostics.throwIfFailed();
  checkEmptyTypes(schema, diagnostics);
  return schema;
}
