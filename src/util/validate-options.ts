// Runtime validation of arguments, for callers that have no type checking.
import { describeValue } from "../../xdr/error.ts";

/** An object with every key of `Options`, so that a missing key is a compile error. */
export type OptionNames<Options> = { readonly [Name in keyof Options]-?: true };

/**
 * Throws a `TypeError` if `options` has a key that is not in `knownOptions`, since a misspelt option would
 * silently keep its default. `kind` is the noun in the error message, such as `call option`.
 */
export function checkOptionNames(kind: string, options: object, knownOptions: object): void {
  if (typeof options !== "object" || Array.isArray(options)) {
    throw new TypeError(`expected an object of ${kind}s, got ${describeValue(options)}`);
  }
  for (const name in options) {
    if (!Object.hasOwn(knownOptions, name)) {
      throw new TypeError(
        `unknown ${kind} '${name}': the ${kind}s are ${Object.keys(knownOptions).join(", ")}`,
      );
    }
  }
}

/** For an option that takes only certain strings, where "not a string" would mislead. */
export function formatOptionValue(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(value) : describeValue(value);
}

export function checkArrayOption(name: string, list: readonly unknown[] | undefined): void {
  if (list !== undefined && !Array.isArray(list)) {
    throw new TypeError(`'${name}' must be an array, not ${describeValue(list)}`);
  }
}

/** Throws a `TypeError` unless `service` is a version object. Users of rpcgen often pass a program number. */
export function checkService(service: { readonly program: number }): void {
  if (typeof service?.program !== "number") {
    throw new TypeError(
      `expected a version from a generated module, such as CALC_V1, got ${describeValue(service)}`,
    );
  }
}
