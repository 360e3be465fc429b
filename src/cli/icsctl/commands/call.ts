import type { Command } from "commander";
import { type CallFlags, createCallCommand, prepareCall } from "../node/call-flags.ts";
import { runWithNode } from "../node/start-node.ts";

/** The conventional exit status of a process terminated by SIGINT: 128 + 2. */
const EXIT_INTERRUPTED = 130;

async function callProcedure(
  address: string,
  name: string,
  jsonArguments: string[],
  flags: CallFlags,
): Promise<void> {
  let lossReason: string | undefined;
  await runWithNode(flags, async (node) => {
    const { service, key, args, options, isOneway, formatResult } = await prepareCall(
      node,
      address,
      name,
      jsonArguments,
      flags,
    );
    const interrupt = new AbortController();
    // Closing the node delivers the cancellation. A second SIGINT terminates the process immediately.
    process.once("SIGINT", () => {
      process.exitCode = EXIT_INTERRUPTED;
      interrupt.abort();
    });
    node.on("lost", ({ reason }) => {
      lossReason = reason;
    });
    const stub = node.client(service, address, { ...options, signal: interrupt.signal })[key];
    if (isOneway) await stub.message(...args);
    else console.log("%s", formatResult(await stub(...args)));
  });
  if (lossReason !== undefined)
    throw new Error(`the one-way message to ${address} may have been lost: ${lossReason}`);
}

export const callCommand: Command = createCallCommand("call")
  .description("call a procedure, with arguments and result in JSON")
  .addHelpText(
    "after",
    `
Exit status: 0 for success, 1 for failure, 2 for an invalid procedure or arguments, 130 if interrupted.

Examples:
  icsctl call ics://127.0.0.1:7001 ADD 2 -3
  icsctl call tcp://127.0.0.1:111 RPCBVERS4.RPCBPROC_DUMP --idl /usr/include/tirpc/rpc/rpcb_prot.x`,
  )
  .action(callProcedure);
