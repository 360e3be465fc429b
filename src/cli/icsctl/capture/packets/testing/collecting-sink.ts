import { ok } from "node:assert";
import { CaptureParser } from "../capture-parser.ts";
import { type CaptureSink, type Flow, SkipCounters, type StreamSink } from "../index.ts";

export interface CollectedStream extends Flow {
  isFromStart: boolean;
  /** The data in Latin-1, with `<N>` for each gap of N bytes. */
  text: string;
  timesUs: number[];
  isEnded: boolean;
}

/** Records every callback, and asserts the contract of `StreamSink`. */
export class CollectingSink implements CaptureSink {
  readonly counters = new SkipCounters();
  readonly datagrams: (Flow & { text: string; timeUs: number })[] = [];
  readonly streams: CollectedStream[] = [];

  get skipped(): Record<string, number> {
    return Object.fromEntries(this.counters.entries());
  }

  /** The text of every datagram, then that of every stream. */
  get texts(): string[] {
    return [...this.datagrams, ...this.streams].map(({ text }) => text);
  }

  onDatagram(flow: Flow, bytes: Uint8Array, timeUs: number, totalBytes: number): void {
    ok(Number.isSafeInteger(timeUs) && totalBytes >= bytes.length);
    const gap = totalBytes > bytes.length ? `<${totalBytes - bytes.length}>` : "";
    this.datagrams.push({ ...flow, text: Buffer.from(bytes).toString("latin1") + gap, timeUs });
  }

  openStream(flow: Flow, isFromStart: boolean): StreamSink {
    const stream: CollectedStream = { ...flow, isFromStart, text: "", timesUs: [], isEnded: false };
    this.streams.push(stream);
    return {
      onData(bytes, timeUs) {
        ok(!stream.isEnded && bytes.length > 0);
        stream.text += Buffer.from(bytes).toString("latin1");
        stream.timesUs.push(timeUs);
      },
      onGap(missingBytes) {
        ok(!stream.isEnded && missingBytes > 0);
        stream.text += `<${missingBytes}>`;
      },
      onEnd() {
        ok(!stream.isEnded);
        stream.isEnded = true;
      },
    };
  }

  onChunkEnd(_readBytes: number, _timeUs: number): Promise<void> | undefined {
    return undefined;
  }
}

/** Parses `capture` in chunks of `chunkBytes`. With `isLive`, the input does not end. */
export function parseCapture(
  capture: Uint8Array,
  { chunkBytes = 2 ** 20, isLive = false } = {},
): CollectingSink {
  const sink = new CollectingSink();
  const parser = new CaptureParser(sink, sink.counters);
  for (let offset = 0; offset < capture.length; offset += chunkBytes) {
    parser.parseChunk(capture.subarray(offset, offset + chunkBytes));
  }
  if (isLive) return sink;
  parser.checkComplete();
  parser.endStreams();
  ok(sink.streams.every(({ isEnded }) => isEnded));
  return sink;
}
