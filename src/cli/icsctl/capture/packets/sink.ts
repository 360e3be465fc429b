/** One direction of a TCP connection, or of the datagrams between two UDP ports. */
export interface Flow {
  /** For example `10.0.0.2:801` or `[::1]:111`. */
  readonly source: string;
  readonly destination: string;
  /** The same object for both directions. A TCP connection that reuses the ports gets a new one. */
  readonly connection: object;
}

/** Receives one direction of a TCP connection, in sequence order and without duplicates. */
export interface StreamSink {
  /** `bytes` is not empty, and is valid only during the call. */
  onData(bytes: Uint8Array, timeUs: number): void;
  /** The capture lacks the next `missingBytes` bytes of the stream. */
  onGap(missingBytes: number): void;
  onEnd(): void;
}

/** Receives the transport payloads of a capture. Times are whole microseconds since the Unix epoch. */
export interface CaptureSink {
  /**
   * Called for each UDP datagram. `bytes` is valid only during the call, and is shorter than `totalBytes` if the snap
   * length truncated it.
   */
  onDatagram(flow: Flow, bytes: Uint8Array, timeUs: number, totalBytes: number): void;
  /**
   * Called once for each direction of a TCP connection, before its first data or gap. `isFromStart` is false if the
   * capture lacks the handshake, so that the stream may begin inside a record.
   */
  openStream(flow: Flow, isFromStart: boolean): StreamSink;
  /**
   * Called after each chunk of input, with the bytes read so far (before decompression) and the time of the last
   * packet. Reading pauses until a returned promise settles.
   */
  onChunkEnd(readBytes: number, timeUs: number): Promise<void> | undefined;
}
