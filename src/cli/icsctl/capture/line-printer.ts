import { CallOrderBuffer } from "../recording/call-order.ts";
import { formatRecordedCall } from "../recording/format.ts";
import type { ProcedureTable } from "../recording/procedure-table.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";
import type { CallConsumer } from "./call-matcher.ts";
import type { SkipCounters } from "./packets/index.ts";

const BATCH_CHARS = 65_536;
/** The limit on the program versions that have their own counter, since a capture can have any number. */
const MAX_UNKNOWN_VERSION_COUNT = 100;

/** Formats calls as the lines of a recording, in the order in which they were made. */
export class LinePrinter implements CallConsumer {
  readonly keepsBodies = true;
  private readonly table: ProcedureTable;
  private readonly counters: SkipCounters;
  private readonly order = new CallOrderBuffer((call) => this.readyCalls.push(call));
  private readonly unknownVersions = new Set<string>();
  /** Calls wait as bytes, since one reply or expiry can release thousands of them. */
  private readonly readyCalls: RecordedCall[] = [];

  constructor(table: ProcedureTable, counters: SkipCounters) {
    this.table = table;
    this.counters = counters;
  }

  addCall(call: RecordedCall): () => void {
    const entry = this.order.add(call);
    return () => this.order.complete(entry);
  }

  /** Removes the calls that are ready, and yields their lines in batches. */
  *takeOutput(): Generator<string> {
    let batch = "";
    for (const call of this.readyCalls.splice(0)) {
      batch += `${this.formatLine(call)}\n`;
      if (batch.length < BATCH_CHARS) continue;
      yield batch;
      batch = "";
    }
    if (batch) yield batch;
  }

  private formatLine(call: RecordedCall): string {
    const line = formatRecordedCall(call, this.table);
    const info = this.table.find(call.program, call.version, call.procedure);
    if (!info) {
      this.countUnknownProcedure(call);
    } else if (line.includes('Hex":"')) {
      // A hex field also accompanies a body that decodes, but not to the same bytes.
      this.checkBody(`${info.name} arguments`, () => info.argsToJson(call.args));
      this.checkBody(`${info.name} results`, () => call.result && info.resultToJson(call.result));
    }
    return line;
  }

  private checkBody(description: string, decodeBody: () => unknown): void {
    try {
      decodeBody();
    } catch {
      this.counters.add(`${description} that do not match the IDL (printed as hex)`);
    }
  }

  private countUnknownProcedure({ program, version, args, result }: RecordedCall): void {
    if (args.length === 0 && !result?.length) return;
    const name = `program ${program} version ${version}`;
    if (this.unknownVersions.size < MAX_UNKNOWN_VERSION_COUNT) this.unknownVersions.add(name);
    const target = this.unknownVersions.has(name) ? name : "other programs";
    this.counters.add(`calls to ${target} with no IDL (printed as hex)`);
  }
}
