import type { Arm, Enum, Field, Label, Union } from "../schema.ts";
import { type Scalar, toScalar } from "./layout.ts";

/** A default arm that covers at most this number of values is emitted with explicit case labels. */
const MAX_EXPANDED_LABELS = 8;

/** The arms of a union, with the default arm resolved against the possible discriminant values. */
export interface Cases {
  /**
   * The discriminant's type. An enum is treated as open, because the generated `switch` validates the value.
   */
  readonly tag: Scalar;
  readonly labelled: readonly Arm[];
  /** The default arm. If `closedEnum` is set, the arm accepts only values of that enum. */
  readonly defaultArm?: { readonly field?: Field; readonly closedEnum?: Enum };
  /** True if TypeScript can narrow the union type by its discriminant. */
  readonly canNarrow: boolean;
  formatLabel(label: Label): string;
}

export function getCases(union: Union): Cases {
  const scalar = toScalar(union.discriminant.type);
  if (!scalar) throw new Error(`the discriminant of '${union.name}' is not an int, bool or enum`);
  const labelled = union.arms.filter((arm) => arm.labels.length > 0);
  const fallback = union.arms.find((arm) => arm.labels.length === 0);
  const cases: Cases = {
    tag: scalar.kind === "enum" ? { ...scalar, open: true } : scalar,
    labelled,
    canNarrow: true,
    formatLabel: ({ value }) => String(scalar.kind === "bool" ? value !== 0 : value),
  };
  if (!fallback) return cases;
  const closedEnum = scalar.kind === "enum" && !scalar.open ? scalar : undefined;
  const all: readonly Label[] | undefined =
    scalar.kind === "bool" ? [{ value: 0 }, { value: 1 }] : closedEnum?.members;
  if (!all) return { ...cases, defaultArm: fallback, canNarrow: false };
  const used = new Set(labelled.flatMap((arm) => arm.labels.map((label) => label.value)));
  const labels = [...new Map(all.map((label) => [label.value, label])).values()].filter(
    (label) => !used.has(label.value),
  );
  if (labels.length > MAX_EXPANDED_LABELS)
    return { ...cases, defaultArm: { field: fallback.field, closedEnum } };
  return labels.length === 0 ? cases : { ...cases, labelled: [...labelled, { ...fallback, labels }] };
}
