import { getHeapStatistics } from "node:v8";
import type { Schema } from "../../../../idl/schema.ts";
import { createMismatchFailure, createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import type { ServiceInfo } from "../../../ics/common/operations.ts";
import type { Procedure, Service } from "../../../ics/common/service.ts";
import type { ServerHandle } from "../../../ics/server/handle.ts";
import { icssvr_recv, icssvr_reply } from "../../../ics/server/icssvr.ts";
import type { Registration } from "../../../ics/server/registry.ts";
import type { Node } from "../../../node.ts";
import { createProgress } from "../format/progress.ts";
import { readRecording } from "../recording/format.ts";
import { loadProcedureTable, type ProcedureTable } from "../recording/procedure-table.ts";
import { loadServices } from "../schema/load-module.ts";
import { type CallIdentity, createCallKey, ReplyIndex } from "./reply-index.ts";

const MAX_LOGGED_CHARACTERS = 1000;
/** One statistics key for all programs that the schema lacks, since peers choose their numbers. */
const UNDECLARED_SERVICE: ServiceInfo = { name: "undeclared", program: 0, version: 0 };

function findStubs(
  table: ProcedureTable,
  { program, version, procedure }: CallIdentity,
): Procedure | undefined {
  const info = table.find(program, version, procedure);
  return info?.service.procedures[info.key];
}

async function loadReplies(path: string, table: ProcedureTable): Promise<ReplyIndex> {
  const maxBytes = Math.floor(getHeapStatistics().heap_size_limit / 2);
  const replies = new ReplyIndex();
  using progress = createProgress("lines read");
  for await (const { call, lineNumber } of readRecording(path, table)) {
    replies.add(createCallKey(call, findStubs(table, call)).key, call);
    if (replies.byteCount > maxBytes) {
      throw new Error(
        `${path}:${lineNumber}: the replies exceed ${maxBytes} bytes, which is half of the heap limit: ` +
          "filter the recording, or raise --max-old-space-size in NODE_OPTIONS",
      );
    }
    progress.update(lineNumber);
  }
  if (replies.byteCount === 0) throw new Error(`recording ${path} contains no call`);
  return replies;
}

/** Returns the error that any server of `services` gives to a call that they do not declare. */
function createUndeclaredFailure(services: readonly Service[], { program, version }: CallIdentity): Failure {
  const versions = services.filter((each) => each.program === program).map((each) => each.version);
  if (versions.length === 0) return createNotRunFailure("PROG_UNAVAIL");
  if (versions.includes(version)) return createNotRunFailure("PROC_UNAVAIL");
  return createMismatchFailure(versions);
}

/** Reads the recording at `path`, and returns a function that serves its replies on a node. */
export async function loadRecordedMock(schema: Schema, path: string): Promise<(node: Node) => void> {
  const [services, table] = await Promise.all([loadServices(schema), loadProcedureTable(schema)]);
  const replies = await loadReplies(path, table);

  /** Logs a call that the recording lacks, and returns its error reply. The null procedure always succeeds. */
  function handleUnrecordedCall(
    node: Node,
    handle: ServerHandle,
    call: CallIdentity,
    isDecodable: boolean,
  ): Failure | undefined {
    const { program, version, procedure, args } = call;
    const info = table.find(program, version, procedure);
    const failure = info
      ? createNotRunFailure(isDecodable ? "SYSTEM_ERR" : "GARBAGE_ARGS")
      : createUndeclaredFailure(services, call);
    if (procedure === 0 && args.length === 0 && (info || failure.code === "PROC_UNAVAIL")) return undefined;
    node.ics.events.printReport(() => {
      const name = info?.name ?? `program ${program} version ${version} procedure ${procedure}`;
      const text =
        info && isDecodable ? `args ${JSON.stringify(info.argsToJson(args))}` : `argsHex ${args.toHex()}`;
      const excerpt =
        text.length > MAX_LOGGED_CHARACTERS ? `${text.slice(0, MAX_LOGGED_CHARACTERS)}...` : text;
      return `${name} from ${handle.peer.address} is not in the recording (${failure.code}): ${excerpt}`;
    });
    return failure;
  }

  function createRegistration(
    node: Node,
    service: ServiceInfo,
    program: number,
    version: number,
  ): Registration {
    function replyToCall(handle: ServerHandle): void {
      const call = { program, version, procedure: handle.procedure, args: handle.args.readRemaining() };
      const { key, isDecodable } = createCallKey(call, findStubs(table, call));
      const reply = replies.takeReply(key);
      if (reply instanceof Uint8Array) {
        handle.result.appendOwned(reply);
        icssvr_reply(handle);
      } else if (reply !== null) {
        const failure = reply ?? handleUnrecordedCall(node, handle, call, isDecodable);
        // The engine would log the failure of a one-way message a second time.
        if (!handle.oneway) icssvr_reply(handle, failure);
      }
      icssvr_recv(handle);
    }
    const routine = { start: replyToCall };
    return { service, getRoutine: () => routine };
  }

  return (node) => {
    for (const service of services)
      node.ics.addService(createRegistration(node, service, service.program, service.version));
    node.ics.setFallback((program, version) =>
      createRegistration(node, UNDECLARED_SERVICE, program, version),
    );
  };
}
