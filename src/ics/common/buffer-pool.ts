import { Reader, Writer } from "../../../xdr/index.ts";
import { ObjectPool } from "../../util/object-pool.ts";

/**
 * The pooled part of a handle. The handle object is allocated per call, so a handle that is retained after
 * its call cannot expose another call's data.
 */
export class HandleBuffers {
  readonly writer = new Writer({ borrow: true });
  readonly reader = new Reader({ tolerant: true });
}

/** The maximum total buffer capacity that the writers in one pool retain. */
const MAX_IDLE_WRITER_BYTES = 8 * 1024 * 1024;

export class BufferPool extends ObjectPool<HandleBuffers> {
  private idleBytes = 0;

  constructor(lowWater: number, highWater: number) {
    super(() => new HandleBuffers(), lowWater, highWater);
  }

  override acquire(): HandleBuffers {
    const buffers = super.acquire();
    this.idleBytes = Math.max(0, this.idleBytes - buffers.writer.bytes.length);
    return buffers;
  }

  override release(buffers: HandleBuffers): boolean {
    if (!super.release(buffers)) return false;
    const { writer, reader } = buffers;
    reader.close();
    if (this.idleBytes + writer.bytes.length > MAX_IDLE_WRITER_BYTES) writer.replaceBuffer();
    else writer.reset();
    this.idleBytes += writer.bytes.length;
    return true;
  }
}
