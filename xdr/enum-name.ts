/**
 * Returns the name of `value` in a generated enum: the first, if several enumerators share the value, and
 * `undefined` if none has it.
 *
 * @example getEnumName(nfsstat4, 2) // "NFS4ERR_NOENT"
 */
export function getEnumName<Enum extends Readonly<Record<string, number>>>(
  enumeration: Enum,
  value: number,
): (keyof Enum & string) | undefined {
  return Object.keys(enumeration).find((name) => enumeration[name] === value);
}
