import type { Schema } from "../../../../idl/schema.ts";
import type { CallTap } from "../../../ics/server/call-tap.ts";
import { ICS_NODE } from "../../../inspection/inspection.gen.ts";
import type { Node } from "../../../node.ts";
import { escapeControlCharacters } from "../../../util/text.ts";
import { UsageError } from "../../common/run-program.ts";
import { loadProcedureTable } from "./procedure-table.ts";
import { createRecorder } from "./recorder.ts";
import { RecordingFile } from "./recording-file.ts";
import { createTraceTap } from "./trace-tap.ts";

export interface TapOptions {
  readonly schema?: Schema | undefined;
  /** The value of `--record`. */
  readonly recordPath?: string | undefined;
  readonly shouldTrace?: boolean;
}

export interface InstalledTaps {
  /** Flushes the recording. Without `hasStarted`, removes an empty file, so that the command can be retried. */
  close(hasStarted: boolean): Promise<void>;
}

function printProblem(message: string): void {
  console.error("%s", `icsctl: ${escapeControlCharacters(message)}`);
}

function combineTaps(first: CallTap, second: CallTap): CallTap {
  return (...parameters) => {
    const listeners = [first(...parameters), second(...parameters)];
    return (outcome) => {
      for (const listener of listeners) listener?.(outcome);
    };
  };
}

/** Records or traces the calls that `node` receives, except those of the built-in inspection program. */
export async function installTaps(
  node: Node,
  { schema, recordPath, shouldTrace }: TapOptions,
): Promise<InstalledTaps> {
  if (recordPath === "-")
    throw new UsageError(
      "invalid --record -: standard output carries the addresses, so pass a file or a pipe",
    );
  const table = await loadProcedureTable(schema);
  const file = recordPath === undefined ? undefined : await RecordingFile.open(recordPath, printProblem);
  const recorder = file && createRecorder(file, table);
  const taps = [recorder?.tap, shouldTrace ? createTraceTap(table) : undefined];
  const tap = taps.filter((each) => each !== undefined).reduce(combineTaps);
  node.ics.server.callTap = (call, args, source) =>
    call.program === ICS_NODE.program ? undefined : tap(call, args, source);
  return {
    async close(hasStarted) {
      node.ics.server.callTap = undefined;
      recorder?.flush();
      if (await file?.close({ shouldRemoveIfEmpty: !hasStarted })) process.exitCode = 1;
    },
  };
}
