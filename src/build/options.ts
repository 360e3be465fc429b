import { describeValue } from "../../xdr/error.ts";
import { checkArrayOption, checkOptionNames, formatOptionValue } from "../util/validate-options.ts";

export const MACRO_AND_INCLUDE_OPTIONS = { defines: true, undefines: true, includeDirs: true } as const;

const OPTION_TYPES = { read: "function", outputDirectory: "string", declarations: "boolean" };

export function checkStrings(name: string, list: readonly unknown[] | undefined): void {
  checkArrayOption(name, list);
  for (const [index, item] of list?.entries() ?? []) {
    if (typeof item !== "string")
      throw new TypeError(`'${name}[${index}]' must be a string, not ${describeValue(item)}`);
  }
}

/** Checks the options of `compileFiles` or of the plugin, whose names are the keys of `knownOptions`. */
export function checkCompileOptions(options: object, knownOptions: object): void {
  if (options === null) throw new TypeError("expected an object of options, got null");
  checkOptionNames("option", options, knownOptions);
  const values = options as Record<string, unknown>;
  for (const name of Object.keys(MACRO_AND_INCLUDE_OPTIONS)) checkStrings(name, values[name] as unknown[]);
  for (const [name, type] of Object.entries(OPTION_TYPES)) {
    if (values[name] !== undefined && typeof values[name] !== type)
      throw new TypeError(`'${name}' must be a ${type}, not ${describeValue(values[name])}`);
  }
  const { language = "js" } = values;
  if (language !== "js" && language !== "ts")
    throw new TypeError(`'language' must be "js" or "ts", not ${formatOptionValue(language)}`);
}
