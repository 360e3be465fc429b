import { Duplex } from "node:stream";

/** One end of an in-process connection. Like a socket, it delivers data in a later event loop iteration. */
class PipeEnd extends Duplex {
  peerEnd!: PipeEnd;
  private onRead: (() => void) | undefined;

  override _read(): void {
    const { onRead } = this;
    this.onRead = undefined;
    onRead?.();
  }

  override _write(chunk: Buffer, _encoding: string, callback: () => void): void {
    setImmediate(() => {
      if (this.peerEnd.destroyed || this.peerEnd.push(chunk)) callback();
      else this.peerEnd.onRead = callback;
    });
  }

  override _final(callback: () => void): void {
    setImmediate(() => this.peerEnd.push(null));
    callback();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    setImmediate(() => {
      if (!this.writableFinished) this.peerEnd.push(null);
      this._read();
    });
    callback(error);
  }
}

export function createPipe(): [Duplex, Duplex] {
  const [clientEnd, serverEnd] = [new PipeEnd(), new PipeEnd()];
  clientEnd.peerEnd = serverEnd;
  serverEnd.peerEnd = clientEnd;
  return [clientEnd, serverEnd];
}
