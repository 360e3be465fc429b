import { RpcError } from "../../../ics/common/errors.ts";
import { flattenWriter } from "../../../ics/common/flatten-writer.ts";
import { startCallTrace } from "../../../ics/common/trace.ts";
import type { CallTap } from "../../../ics/server/call-tap.ts";
import type { BodyCodec } from "./body-codec.ts";
import type { ProcedureTable } from "./procedure-table.ts";

/** Returns the values of a body, or its bytes if it has no IDL or does not match it. */
function decodeBody(bytes: Uint8Array, codec: BodyCodec | undefined): unknown[] {
  try {
    if (codec) return codec.decodeValues(bytes);
  } catch {
    // A gateway relays a malformed body too.
  }
  return bytes.length > 0 ? [Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)] : [];
}

/** Creates the tap that prints the `ICS_TRACE` lines of a gateway, whose calls have no handler to trace them. */
export function createTraceTap(table: ProcedureTable): CallTap {
  return ({ program, version, procedure, peer }, { bytes, start, end }) => {
    const info = table.find(program, version, procedure);
    const title = info?.name ?? `${program}v${version}.${procedure}`;
    const args = decodeBody(bytes.subarray(start, end), info?.argsCodec);
    const trace = startCallTrace(title, args, `from ${peer.address}`);
    return (outcome) => {
      if (!outcome) return;
      if ("code" in outcome) trace.printError(new RpcError(title, outcome));
      else trace.printResult(decodeBody(flattenWriter(outcome), info?.resultCodec)[0]);
    };
  };
}
