import { type Command, Option } from "commander";

/** Maps the letters of unsupported rpcgen flags to the hint in their error message. */
const UNSUPPORTED_FLAG_HINTS: Record<string, string> = {
  hclmtT: "one module contains the types, codecs and stubs, so omit the flag",
  a: "use -Ss for a sample server, and -Sc for a sample client",
  sn: "a server selects its transports at run time, with createNode({ listen })",
  bk5iKLY: "icsgen generates no C and does not run cpp, so omit the flag",
};

/** Accepts and ignores rpcgen's `-N`, `-C` and `-M`, and rejects its unsupported flags with a hint. */
export function addRpcgenFlags(command: Command): Command {
  for (const letter of "NCM") command.option(`-${letter}`, "ignored; accepted for rpcgen compatibility");
  command.helpOption("--help");
  for (const [letters, hint] of Object.entries(UNSUPPORTED_FLAG_HINTS)) {
    for (const letter of letters) {
      command.addOption(new Option(`-${letter}`).hideHelp()).on(`option:${letter}`, () => {
        if (process.argv.slice(2).join() === "-h") command.help();
        command.error(`error: rpcgen flag -${letter} is not supported: ${hint}`);
      });
    }
  }
  return command;
}
