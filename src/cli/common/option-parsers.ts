// Parsers for option values, in the form that Commander's `option` accepts.

import { InvalidArgumentError } from "commander";

/** Accumulates the values of a repeatable option. */
export function appendOptionValue(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

/** The limit of 15 digits keeps the result a safe integer. */
export function parsePositiveInteger(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a positive integer of at most 15 digits.");
}

export function parseNonNegativeInteger(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a non-negative integer.");
}

/** Returns a parser for integers from 0 to `max`, inclusive. */
export function createIntegerParser(max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected an integer from 0 to ${max}.`);
  };
}
