import type { Slice } from "../../../ics/common/transport.ts";
import { createDataView, RecordReader } from "../../stream/record-reader.ts";
import { MAX_HEADER_BYTES } from "../messages.ts";

/** Reads the records of one step of the TLS upgrade, and stops at the end of the last. Keeps only their headers. */
export class SetupReader {
  private readonly reader: RecordReader;

  /** `handleRecord` returns true for the last record of the step. */
  constructor(handleRecord: (record: Slice) => boolean) {
    const deliverRecord = (record: Slice): void => {
      this.reader.isPaused = handleRecord(record);
    };
    this.reader = new RecordReader(MAX_HEADER_BYTES, {
      skipsOversized: true,
      deliverRecord,
      deliverOversizedRecord: deliverRecord,
      canDeliver: () => true,
      tryAllocate: () => true,
    });
  }

  /** Returns the bytes of `chunk` after the last record, or undefined if that record has not arrived. */
  push(chunk: Uint8Array): Uint8Array | undefined {
    const parsedBytes = this.reader.push(chunk, createDataView(chunk), chunk.length, true);
    return this.reader.isPaused ? chunk.subarray(parsedBytes) : undefined;
  }
}
