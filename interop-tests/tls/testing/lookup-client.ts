/**
 * `lookup-client.ts ADDRESS COUNT TLS_JSON`: looks up the export `/x` on COUNT new connections, and prints each
 * nfsstat4 or error as a JSON array.
 */
import { join } from "node:path";
import { createNode } from "ics-rpc";
import { loadSchema } from "../../../idl/index.ts";
import { loadModule } from "../../../src/cli/icsctl/schema/load-module.ts";

const [OP_PUTROOTFH, OP_LOOKUP] = [24, 15];
const [address, connectionCount, tlsJson] = process.argv.slice(2);
const { NFS_V4 } = await loadModule(loadSchema([join(import.meta.dirname, "lookup.x")]));
const request = {
  tag: "",
  minor_version: 0,
  operation_count: 2,
  first_operation: OP_PUTROOTFH,
  second_operation: OP_LOOKUP,
  name: "x",
};

const outcomes: unknown[] = [];
while (outcomes.length < Number(connectionCount)) {
  await using node = await createNode({ tls: JSON.parse(tlsJson) });
  const call = node.client(NFS_V4, address, { auth: {}, timeoutMs: 5000 }).COMPOUND(request);
  outcomes.push(await call.catch(({ code, mayHaveRun, reason }) => ({ code, mayHaveRun, reason })));
}
console.log(JSON.stringify(outcomes));
