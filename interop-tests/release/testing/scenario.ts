/** A call sequence that uses only the released API, so it runs unchanged on that release and on the current code. */
import assert from "node:assert/strict";
import type { Node } from "ics-rpc";
import { type everything, ICS_NODE, RELEASE_V1, RELEASE_V2, SCALAR_V1 } from "../frozen.gen.ts";

/** The arguments of `LOG`, the second of which needs an out-of-line buffer. */
export const LOG_LINES = ["first", "x".repeat(400)];

/** Returns the array to which the one-way procedure appends its arguments. */
export function serveScenario(node: Node): string[] {
  const logLines: string[] = [];
  node.on("fault", ({ error }) => assert.equal((error as Error).message, "planned"));
  node.serve(RELEASE_V1, {
    ECHO_ALL: (value) => value,
    ECHO_BLOCK: async (block) => block,
    FORMAT: (...args) => args.slice(0, -1).join(" "),
    LOG: (line) => void logLines.push(line),
    TOUCH: () => {},
    GET_UID: (context) => context.auth?.uid ?? (context.refuseAuth() as never),
    AWAIT_SIGNAL: (context) => new Promise((resolve) => context.onSignal(resolve)),
    THROW: () => Promise.reject(new Error("planned")),
  });
  const names = Object.keys(SCALAR_V1.procedures);
  node.serve(SCALAR_V1, Object.fromEntries(names.map((name) => [name, (value: never) => value])));
  return logLines;
}

export async function callScenario(node: Node, address: string, sample: everything): Promise<void> {
  const client = node.client(RELEASE_V1, address);
  assert.deepEqual(await client.ECHO_ALL(sample), sample);
  const block = Uint8Array.from({ length: 16_385 }, (_, index) => index % 251);
  assert.deepEqual(await client.ECHO_BLOCK.send(block).wait(), block);
  for (const line of LOG_LINES) await client.LOG(line);
  await client.TOUCH.message();
  assert.equal(await client.TOUCH(), undefined);
  const quadruple = new Uint8Array(16).fill(1);
  assert.equal(
    await client.FORMAT(-1, 2, -3n, 4n, true, 0.5, 0.1, quadruple, "é", Uint8Array.of(255), 7),
    `-1 2 -3 4 true 0.5 0.1 ${quadruple} é 255 7`,
  );
  assert.equal(await client.GET_UID({ auth: { stamp: 1, machinename: "m", uid: 7, gid: 8, gids: [9] } }), 7);

  await assert.rejects(client.GET_UID(), { code: "AUTH_ERROR", authStatus: 5, mayHaveRun: false });
  await assert.rejects(client.THROW(), { code: "SYSTEM_ERR", mayHaveRun: true });
  await assert.rejects(client.UNSERVED(), { code: "PROC_UNAVAIL", mayHaveRun: false });
  await assert.rejects(node.client(RELEASE_V2, address).PING(), { code: "PROG_MISMATCH", low: 1, high: 1 });

  const scalars = node.client(SCALAR_V1, address);
  const values = {
    ECHO_HYPER: -(2n ** 63n),
    ECHO_UHYPER: 2n ** 64n - 1n,
    ECHO_BOOL: true,
    ECHO_FLOAT: 1.5,
    ECHO_DOUBLE: 0.1,
    ECHO_QUADRUPLE: quadruple,
    ECHO_PATH: Uint8Array.of(0xff, 0),
    ECHO_INT: -7,
  };
  for (const [name, value] of Object.entries(values)) assert.deepEqual(await scalars[name](value), value);

  if (!address.startsWith("ics:")) return;
  const ticket = client.AWAIT_SIGNAL.send();
  ticket.signal("SIGCONT");
  assert.equal(await ticket.wait(), "SIGCONT");
  const { server } = await node.client(ICS_NODE, address, { priority: 4 }).STAT();
  assert.equal(server.messagesReceived, LOG_LINES.length + 1);
}
