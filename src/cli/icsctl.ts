#!/usr/bin/env node
import { Command } from "commander";
import { runProgram } from "./common/run-program.ts";
import { benchCommand } from "./icsctl/commands/bench.ts";
import { breakingCommand } from "./icsctl/commands/breaking.ts";
import { callCommand } from "./icsctl/commands/call.ts";
import { compareCommand } from "./icsctl/commands/compare.ts";
import { decodeCommand } from "./icsctl/commands/decode.ts";
import { describeCommand } from "./icsctl/commands/describe.ts";
import { encodeCommand } from "./icsctl/commands/encode.ts";
import { gatewayCommand } from "./icsctl/commands/gateway.ts";
import { infoCommand } from "./icsctl/commands/info.ts";
import { mockCommand } from "./icsctl/commands/mock.ts";
import { nodesCommand } from "./icsctl/commands/nodes.ts";
import { pcapCommand } from "./icsctl/commands/pcap.ts";
import { portmapCommand } from "./icsctl/commands/portmap.ts";
import { replayCommand } from "./icsctl/commands/replay.ts";
import { serveCommand } from "./icsctl/commands/serve.ts";
import { statCommand } from "./icsctl/commands/stat.ts";
import { wirecheckCommand } from "./icsctl/commands/wirecheck.ts";

const program = new Command("icsctl").description("Inspects and calls ICS nodes and ONC RPC programs.");
for (const command of [
  callCommand,
  describeCommand,
  decodeCommand,
  encodeCommand,
  statCommand,
  nodesCommand,
  serveCommand,
  pcapCommand,
  mockCommand,
  benchCommand,
  gatewayCommand,
  infoCommand,
  portmapCommand,
  breakingCommand,
  wirecheckCommand,
  replayCommand,
  compareCommand,
])
  program.addCommand(command);
await runProgram(program);
