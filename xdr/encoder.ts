// The reusable writer behind `encode` and `encodeInto`.
import { createView } from "./bytes.ts";
import { Writer } from "./writer.ts";

/** An idle encoder whose buffer is larger than this may be garbage-collected. */
const MAX_RETAINED_BYTES = 4 * 1024 * 1024;
/** Up to this encoding size, allocating a source view would dominate the cost, so views are cached. */
const MAX_CACHED_VIEW_BYTES = 512;

/**
 * Buffers one encoding, so that a failure leaves the target of `encodeInto` unmodified. Every opaque is copied
 * when it is read, because a later getter may refill the same array.
 */
class Encoder {
  readonly writer: Writer = new Writer();
  readonly weakReference: WeakRef<Encoder> = new WeakRef(this);
  /** Views of the start of `cachedView`, by length. The last element is the most recent longer view. */
  private readonly prefixViews = new Array<Uint8Array | undefined>(MAX_CACHED_VIEW_BYTES + 1).fill(undefined);
  private cachedView = this.writer.view;

  /** Returns a view of the encoding, which is valid until `releaseEncoder`. */
  getEncoding(): Uint8Array {
    const { pos, view } = this.writer;
    const index = Math.min(pos, MAX_CACHED_VIEW_BYTES);
    const cached = this.prefixViews[index];
    return view === this.cachedView && cached?.length === pos ? cached : this.cachePrefixView(index);
  }

  private cachePrefixView(index: number): Uint8Array {
    const { pos, view } = this.writer;
    if (view !== this.cachedView) {
      this.cachedView = view;
      this.prefixViews.fill(undefined);
    }
    const prefixView = createView(view, 0, pos);
    this.prefixViews[index] = prefixView;
    return prefixView;
  }
}

// Undefined while the encoder is in use, so that a reentrant call from a getter or an extern codec allocates a
// new one.
let idleEncoder: Encoder | undefined;
let idleLargeEncoder: WeakRef<Encoder> | undefined;

/** Returns an empty encoder, which the caller owns until `releaseEncoder`. */
export function acquireEncoder(): Encoder {
  const encoder = idleLargeEncoder?.deref() ?? idleEncoder ?? new Encoder();
  idleEncoder = idleLargeEncoder = undefined;
  return encoder;
}

export function releaseEncoder(encoder: Encoder): void {
  encoder.writer.reset();
  if (encoder.writer.capacity <= MAX_RETAINED_BYTES) idleEncoder = encoder;
  else idleLargeEncoder = encoder.weakReference;
}
