import { chmod } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { Command } from "commander";
import { appendOptionValue } from "../../common/option-parsers.ts";
import { runServer } from "../node/run-server.ts";

function getDefaultAddresses(socket: string): string[] {
  const hasIPv6 = Object.values(networkInterfaces()).some((each) =>
    each?.some(({ family }) => family === "IPv6"),
  );
  const host = hasIPv6 ? "[::]" : "0.0.0.0";
  return [`tcp://${host}:111`, `udp://${host}:111`, socket];
}

export const portmapCommand: Command = new Command("portmap")
  .description("run a portmapper, for a machine that has no rpcbind")
  .option(
    "--listen <address>",
    "an address to listen on (repeatable; default: port 111 of every interface, and rpcbind's Unix socket)",
    appendOptionValue,
  )
  .addHelpText(
    "after",
    "\nExample:\n  icsctl portmap --listen tcp://127.0.0.1:111 --listen udp://127.0.0.1:111",
  )
  .action(async (flags: { readonly listen?: string[] }) => {
    const { servePortmapper } = await import("../../../rpcbind/portmapper.ts");
    const { RPCBIND_SOCKET } = await import("../../../rpcbind/entries.ts");
    await runServer({ listen: flags.listen ?? getDefaultAddresses(RPCBIND_SOCKET) }, {}, async (node) => {
      servePortmapper(node);
      // Allow every local user to connect to the Unix socket, as to the loopback port.
      if (!flags.listen) await chmod(new URL(RPCBIND_SOCKET).pathname, 0o666);
    });
  });
