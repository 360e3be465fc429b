/** The keys of a struct, or of all arms of a union. */
type MemberName<T> = T extends unknown ? keyof T : never;

/**
 * Returns `initialize` as a constructor of plain objects, whose prototype is `Object.prototype`.
 * Generated modules use this for array and list elements. If the first hundred objects from an object literal
 * survive a garbage collection, V8 pretenures all later ones in the old generation, which makes decoding five
 * times slower. V8 does not pretenure objects from a constructor.
 */
export function plain<T>(
  initialize: (this: Record<MemberName<T>, unknown>, ...members: unknown[]) => void,
): new (
  ...members: unknown[]
) => T {
  initialize.prototype = Object.prototype;
  return initialize as unknown as new () => T;
}
