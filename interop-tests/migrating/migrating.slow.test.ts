// Runs the code blocks of docs/migrating.md against a C server.

import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { TIRPC_INCLUDE } from "../../src/cli/icsctl/wirecheck/toolchain.ts";
import { createTempFile, ICSCTL } from "../../src/cli/testing/icsctl.ts";
import { describeInNamespace, Namespace, RPCBIND } from "../testing/namespace.ts";
import { RPCGEN } from "../testing/peers.ts";

const page = readFileSync(new URL("../../docs/migrating.md", import.meta.url), "utf8");

function listBlocks(language) {
  return Array.from(page.matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, "g")), ([, code]) => code);
}

describeInNamespace({ ...RPCGEN, ...RPCBIND, dumpcap: "tshark" }, "Migrating a service", () => {
  test("each step prints what the page shows", async () => {
    const [capture, convert, serve, replay, compare, check] = listBlocks("sh");
    const [replayOutput, compareOutput] = listBlocks("text");
    const [handlers] = listBlocks("js");
    const directory = dirname(createTempFile("storage.x", listBlocks("c")[0]));
    const writeHandlers = (code) => writeFileSync(join(directory, "handlers.mjs"), code);
    writeFileSync(join(directory, "icsctl"), `#!/bin/sh\nexec "${process.execPath}" "${ICSCTL}" "$@"\n`, {
      mode: 0o755,
    });
    cpSync(new URL("server.c", import.meta.url), join(directory, "server.c"));
    const createCommand = (script) => ["bash", "-c", `cd "$0" && PATH="$0:$PATH"\n${script}`, directory];
    const host = await Namespace.create();
    await host.runChecked(
      createCommand(`set -e; rpcgen -N -h -o storage.h storage.x; rpcgen -N -c -o xdr.c storage.x
        rpcgen -N -m -o stubs.c storage.x; cc ${TIRPC_INCLUDE} -o server server.c stubs.c xdr.c -ltirpc`),
    );
    await host.spawn(createCommand("exec ./server")).readLine();

    const dumpcap = host.spawn(createCommand(`exec 2>&1 ${capture}`));
    while (!(await dumpcap.readLine()).startsWith("File:"));
    for (const call of ["COUNT_BLOCKS 513", "RESERVE 4096", "RELEASE 7000", "RELEASE 7000"])
      await host.runChecked(createCommand(`icsctl call tcp://127.0.0.1:4000 ${call} --idl storage.x`));
    await host.retryUntilSuccess(createCommand(`${convert}[ $(grep -c SUCCESS calls.jsonl) = 4 ]`));
    dumpcap.child.kill("SIGINT");
    await dumpcap.exited;
    await host.runChecked(createCommand(convert));

    writeHandlers(handlers);
    await host.startRpcbind();
    const port = host.spawn(createCommand(`exec ${serve.trim()} --register`));
    await port.readLine();
    expect(await host.run(createCommand(replay))).toMatchObject({ status: 0, stderr: replayOutput });
    expect(await host.run(createCommand(replay.replace(":4001", "")))).toMatchObject({
      status: 0,
      stderr: replayOutput,
    });
    const unmapped = await host.run(createCommand(replay.replace("--map", "--ignore")));
    expect(unmapped.stdout).toBe("calls.jsonl:3: STORAGE_V1.RELEASE: result: expected true, actual false\n");
    expect(await host.run(createCommand(compare))).toMatchObject({ status: 1, stdout: compareOutput });
    port.child.kill();
    await port.exited;

    writeHandlers(handlers.replace(...page.match(/Replace\s+`(.*?)` with `(.*?)`/).slice(1)));
    await host.spawn(createCommand(`exec ${serve}`)).readLine();
    await host.runChecked(createCommand(compare));
    await host.runChecked(createCommand(check));
    expect(readFileSync(join(directory, "replay.xml"), "utf8")).toContain(
      'tests="3" failures="0" errors="0"',
    );
    writeHandlers(handlers.replace("reservations.delete", "reservations.has"));
    expect(await host.run(createCommand(check))).toMatchObject({ status: 1 });
  });
});
