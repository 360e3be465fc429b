// Compares two results in the JSON form, guided by their type.

import { type Fields, listMembers, type Shape } from "../values/shapes.ts";
import { type Difference, type DifferenceList, describeStrings, formatJson } from "./difference.ts";
import { formatCount } from "./report.ts";
import { ANY_INDEX, type IgnoredPaths, type Step } from "./selectors.ts";
import { unwrapValue, type ValueMap } from "./value-map.ts";

/** The remaining steps of each ignored path that matches so far. An empty one means that the value is ignored. */
type PathSuffixes = readonly (readonly Step[])[];

function advancePaths(suffixes: PathSuffixes, step: Step): PathSuffixes {
  return suffixes.flatMap((steps) => {
    if (steps.length === 0) return [steps];
    return steps[0] === step || (steps[0] === ANY_INDEX && typeof step === "number") ? [steps.slice(1)] : [];
  });
}

function describeLengths(expected: readonly unknown[], actual: readonly unknown[]): Omit<Difference, "path"> {
  const index = Math.min(expected.length, actual.length);
  const [state, longer] = index < expected.length ? ["missing", expected] : ["extra", actual];
  return {
    expected: formatCount(expected.length, "element"),
    actual: formatCount(actual.length, "element"),
    note: `[${index}] is ${state}: ${formatJson(longer[index])}`,
  };
}

export class ValueComparison {
  private readonly ignoredPaths: IgnoredPaths;
  private readonly valueMap: ValueMap;
  private readonly differences: DifferenceList;
  private readonly path: Step[] = [];

  constructor(ignoredPaths: IgnoredPaths, valueMap: ValueMap, differences: DifferenceList) {
    this.ignoredPaths = ignoredPaths;
    this.valueMap = valueMap;
    this.differences = differences;
  }

  compareValues(shape: Shape, expected: unknown, actual: unknown, inherited: PathSuffixes): void {
    const suffixes = [
      ...inherited,
      ...shape.definitions.flatMap((type) => this.ignoredPaths.get(type) ?? []),
    ];
    const isIgnored = suffixes.some((steps) => steps.length === 0);
    // An ignored value may contain mapped values, which later calls need.
    if (isIgnored && !this.valueMap.hasTypes) return;
    const { structure } = shape;
    const mapping = this.valueMap.findMapping(shape);
    if (mapping && expected !== null && actual !== null) {
      const inconsistency = this.valueMap.learnPair(
        mapping,
        unwrapValue(shape, expected),
        unwrapValue(shape, actual),
        isIgnored,
      );
      if (inconsistency) this.addDifference(() => inconsistency);
    } else if (structure.kind === "scalar" || expected === null || actual === null) {
      if (expected === actual || isIgnored) return;
      const isHex = structure.kind === "scalar" && structure.type.kind !== "string";
      this.addDifference(() =>
        typeof expected === "string" && typeof actual === "string"
          ? describeStrings(expected, actual, isHex)
          : { expected: formatJson(expected), actual: formatJson(actual) },
      );
    } else if (structure.kind === "optional") {
      this.compareValues(structure.element, expected, actual, suffixes);
    } else if (structure.kind === "array") {
      const [expectedItems, actualItems] = [expected, actual] as unknown[][];
      if (expectedItems.length !== actualItems.length && !isIgnored)
        this.addDifference(() => describeLengths(expectedItems, actualItems));
      for (let index = 0; index < Math.min(expectedItems.length, actualItems.length); index++) {
        this.path.push(index);
        this.compareValues(
          structure.element,
          expectedItems[index],
          actualItems[index],
          advancePaths(suffixes, index),
        );
        this.path.pop();
      }
    } else {
      const [expectedFields, actualFields] = [expected, actual] as Fields[];
      for (const { name, shape } of listMembers(structure, expectedFields)) {
        // Two unions with different arms differ only in their discriminants.
        if (!Object.hasOwn(actualFields, name)) continue;
        this.path.push(name);
        this.compareValues(shape, expectedFields[name], actualFields[name], advancePaths(suffixes, name));
        this.path.pop();
      }
    }
  }

  private addDifference(describeValues: () => Omit<Difference, "path">): void {
    this.differences.add(() => {
      const steps = this.path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
      return { path: `result${steps.join("")}`, ...describeValues() };
    });
  }
}
