import { escapeCodeUnit } from "../../xdr/text/escape.ts";

/** Escapes characters that are unsafe in a terminal: controls, direction overrides and lone surrogates. */
export function escapeControlCharacters(text: string): string {
  return text.replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escapeCodeUnit);
}

/**
 * Returns the message of any thrown value. When connections to all addresses of a host fail, Node throws an
 * `AggregateError` with an empty message, so its inner messages are joined.
 */
export function getErrorMessage(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(getErrorMessage).join("; ");
  return error instanceof Error ? error.message : String(error);
}
