import type { Diagnostics } from "../diagnostics.ts";
import { type Arm, getIntegerRange, type Label, resolveTypedefs, type Type } from "../schema.ts";
import { createDuplicateCheck } from "./names.ts";
import { ANY_32_BITS, type Types } from "./types.ts";
import { isName, type Range, type Values } from "./values.ts";

/** Evaluates the case labels of every union. `checkContainment` must have removed typedef cycles first. */
export function resolveUnionLabels(types: Types, values: Values, diagnostics: Diagnostics): void {
  for (const { definition, syntax, scope } of types.symbols.values()) {
    if (definition.kind !== "union" || !syntax || !("arms" in syntax)) continue;
    const tag = resolveTypedefs(definition.discriminant.type);
    const range = getLabelRange(tag);
    if (!range) {
      const message = `the discriminant of '${definition.name}' must be an int, an unsigned int, a bool or an enum`;
      diagnostics.report(syntax.discriminant.specifier.start, message);
      continue;
    }
    const siblings = tag.kind === "named" ? types.symbols.get(tag.definition)?.members : undefined;
    const isUnsigned = tag.kind === "int" && tag.signed === false;
    const isNew = createDuplicateCheck(diagnostics);
    const cases: Arm[] = [];
    const defaults: Arm[] = [];
    syntax.arms.forEach((node, index) => {
      const labels = node.labels.flatMap(({ start, value: expression }): Label[] => {
        if (!expression) isNew("default", start);
        const sourceValue =
          expression && values.evaluateInteger(expression, { scope, siblings }, "a case label", range);
        if (!expression || sourceValue === undefined) return [];
        const [first] = expression;
        const value = isUnsigned ? sourceValue >>> 0 : sourceValue | 0;
        isNew(`case ${value}`, first);
        return [
          expression.length === 1 && isName(first)
            ? { value, name: first.text.split("::").at(-1) }
            : { value },
        ];
      });
      const arm = definition.arms[index];
      if (node.labels.every(({ value }) => value)) cases.push({ ...arm, labels });
      else defaults.push(arm);
    });
    definition.arms = [...cases, ...defaults];
  }
}

/**
 * Returns the valid label range for discriminant type `tag`, or undefined if `tag` cannot be a discriminant.
 */
function getLabelRange(tag: Type): Range | undefined {
  if (tag.kind === "bool") return [0, 1];
  if (tag.kind === "named") return tag.definition.kind === "enum" ? ANY_32_BITS : undefined;
  if (tag.kind !== "int") return undefined;
  return tag.bits === 32 ? ANY_32_BITS : getIntegerRange(tag);
}
