const INTEGER = /^(?:(0x[\da-f]+|0b[01]+|[1-9]\d*)|(0[0-7]*))(?:u?l{0,2}|l{1,2}u)$/i;
const DIGIT_SEPARATOR = /(?<=[\da-f])['_](?=[\da-f])/gi;
const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|u([\da-fA-F]{4})|(.))/g;
const CONTROLS: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Parses a C integer or character literal. Returns undefined if `text` is malformed. */
export function parseInteger(text: string): bigint | undefined {
  if (text.startsWith("'")) {
    const character = parseString(text);
    return character.length === 1 ? BigInt(character.charCodeAt(0) & 0xff) : undefined;
  }
  const [, plain, octal] = INTEGER.exec(text.replace(DIGIT_SEPARATOR, "")) ?? [];
  if (octal) return BigInt(`0o${octal}`);
  return plain ? BigInt(plain) : undefined;
}

/** Parses a C string literal. An escaped byte `b` above 127 becomes U+DC00 + `b`, as in decoded strings. */
export function parseString(text: string): string {
  return text.slice(1, -1).replace(ESCAPE, (_, octal?: string, hex?: string, unit?: string, other = "") => {
    if (unit) return String.fromCharCode(Number.parseInt(unit, 16));
    if (other) return CONTROLS[other] ?? other;
    const byte = Number.parseInt(octal ?? hex ?? "", octal ? 8 : 16) & 0xff;
    return String.fromCharCode(byte < 0x80 ? byte : 0xdc00 + byte);
  });
}
