import type { SourceLocation } from "../schema.ts";

/** The stable identifier of a breaking-change rule. User scripts match these strings. */
export type Rule =
  | "field-order"
  | "field-added"
  | "field-removed"
  | "type-changed"
  | "size-changed"
  | "sign-changed"
  | "range-narrowed"
  | "bound-tightened"
  | "number-changed"
  | "enumerator-removed"
  | "arm-removed"
  | "default-removed"
  | "procedure-removed"
  | "version-removed"
  | "program-removed"
  | "argument-changed"
  | "result-changed"
  | "oneway-changed";

/** A change that breaks wire compatibility. */
export interface Finding {
  readonly rule: Rule;
  readonly location: SourceLocation;
  readonly message: string;
}

/** The declaration at which a difference is reported. */
export interface Site {
  readonly location: SourceLocation;
  readonly label: string;
  /** Overrides the rule of every difference reported at this site. */
  readonly rule?: Rule;
  /** True if the declaration now references another type. All differences in that type become one finding. */
  readonly isRetyped?: boolean;
}

export type Report = (site: Site, rule: Rule, message: string) => void;

/** Returns the site for a member of `parent`. */
export function getMemberSite(
  parent: Site,
  { name, location }: { name: string; location: SourceLocation },
): Site {
  return parent.isRetyped ? parent : { location, label: `${parent.label}.${name}` };
}
