import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Command } from "commander";
import type { Service } from "../../../ics/common/service.ts";
import type { Node } from "../../../node.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { addIdlOptions, type IdlFlags } from "../../common/idl-options.ts";
import { parsePositiveInteger } from "../../common/option-parsers.ts";
import { checkTlsFlagsUsed } from "../node/check-flags.ts";
import {
  addRecordOption,
  addServerOptions,
  loadIdlServices,
  type RecordFlags,
  runServer,
  type ServerFlags,
  type ServerHooks,
  scheduleExit,
} from "../node/run-server.ts";
import { LISTEN_VARIABLE } from "../workers/protocol.ts";

type Flags = ServerFlags & IdlFlags & RecordFlags & { readonly workers?: number };
type Module = Readonly<Record<string, unknown>>;

async function importModule(path: string): Promise<Module> {
  try {
    return await import(pathToFileURL(resolve(path)).href);
  } catch (error) {
    throw new Error(
      `cannot load ${path}: ${getErrorMessage(error).replace(/ imported from .*serve\.js$/, "")}`,
    );
  }
}

async function registerHandlers(
  node: Node,
  path: string,
  module: Module,
  services: readonly Service[],
): Promise<void> {
  const defaultHandlers =
    services.length === 1 && typeof module.default === "object" ? module.default : undefined;
  for (const service of services) {
    const handlers =
      module[service.name] ?? (defaultHandlers as Module | undefined)?.[service.name] ?? defaultHandlers;
    if (handlers) node.serve(service, handlers);
  }
  if (typeof module.default === "function") await module.default(node);
  if (node.ics.services.length > 0 || node.ics.hasFallback) return;
  const expectedExports =
    services.length > 0
      ? `handlers named ${services.map(({ name }) => name).join(" or ")}`
      : "handlers and pass --idl";
  throw new Error(
    `module ${path} provides no service: export ${expectedExports}, or a default function that calls node.serve`,
  );
}

async function serveModule(path: string, flags: Flags, hooks?: ServerHooks): Promise<void> {
  // The module may have opened a socket or started a timer before the start-up fails.
  using cleanup = new DisposableStack();
  cleanup.defer(scheduleExit);
  const { schema, services } = await loadIdlServices(flags);
  const module = await importModule(path);
  // A default function receives the node, and may call tls:// addresses.
  if (typeof module.default !== "function") checkTlsFlagsUsed(flags, flags.listen ?? ["ics://"]);
  const tapOptions = { schema, recordPath: flags.record };
  await runServer(flags, {}, (node) => registerHandlers(node, path, module, services), tapOptions, hooks);
}

export const serveCommand: Command = addRecordOption(
  addServerOptions(
    addIdlOptions(
      new Command("serve")
        .description("run a module of handlers as a node, until SIGTERM")
        .argument("<module>", "a JavaScript module"),
    ),
  ),
)
  .option(
    "--workers <count>",
    "serve ONC RPC in this many processes, and replace one that exits",
    parsePositiveInteger,
  )
  .addHelpText(
    "after",
    `
With --idl, the module exports each version's handlers under that version's name.
Alternatively, its default export is a function that is called with the node.

Example:
  echo 'export const CALC_V1 = { ADD: (a, b) => a + b };' > handlers.mjs
  icsctl serve handlers.mjs --idl calc.x --listen ics://127.0.0.1:7001`,
  )
  .action(async (path: string, flags: Flags) => {
    if (flags.workers === undefined) return serveModule(path, flags);
    if (process.env[LISTEN_VARIABLE] === undefined)
      return (await import("../workers/primary.ts")).runPrimary(flags, flags.workers);
    const { runWorker } = await import("../workers/worker.ts");
    await runWorker(flags, (workerFlags, hooks) => serveModule(path, workerFlags, hooks));
  });
