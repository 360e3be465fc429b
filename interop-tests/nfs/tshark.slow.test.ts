import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { Namespace } from "../testing/namespace.ts";
import { capturePackets, sendDatagram } from "./testing/capture.ts";
import {
  createTempDirectory,
  describeWithCorpus,
  GANESHA,
  mountExport,
  startGanesha,
  startServer,
} from "./testing/processes.ts";
import { computeSha256 } from "./testing/sha256.ts";

/** Each file needs several READ or WRITE calls, and its last block needs XDR padding. */
const FILES = { tcp: randomBytes(1_500_001), udp: randomBytes(20_001) };

const EVERY_KIND = ["tcp", "udp"].flatMap((protocol) =>
  ["mount", "nfs", "portmap"].flatMap((program) => [
    `${protocol} ${program} call`,
    `${protocol} ${program} reply`,
  ]),
);

function runOverBothProtocols(host, directory, runScenario) {
  return Promise.all(
    ["tcp", "udp"].map((protocol) => runScenario(mountExport(host, protocol, directory), protocol)),
  );
}

describeWithCorpus({ ...GANESHA, tshark: "tshark" }, "tshark", () => {
  test("decodes our client's and server's packets, and reports only the truncated one as malformed", async () => {
    const directory = createTempDirectory(FILES);
    const host = await Namespace.create();
    const lookUpWithNoName = [1, 0, 2, 100003, 3, 3, 0, 0, 0, 0, 0]
      .map((word) => word.toString(16).padStart(8, "0"))
      .join("");

    const { decoded, malformed } = await capturePackets(host, async () => {
      await startServer(host, directory);
      await runOverBothProtocols(host, directory, async (runCommand, name) => {
        expect((await runCommand("listFiles")).sort()).toEqual(["tcp", "udp"]);
        expect(await runCommand("readFile", name)).toBe(computeSha256(FILES[name]));
      });
      // Port 2050 has no listener, so the malformed call gets no reply.
      await sendDatagram(host, "2050", lookUpWithNoName);
    });

    expect(decoded).toEqual(EVERY_KIND);
    expect(malformed).toEqual([expect.stringContaining("LOOKUP Call")]);
  });

  test("decodes our client's writes to nfs-ganesha, and finds no malformed packet", async () => {
    const directory = createTempDirectory(FILES);
    const host = await Namespace.create();
    await startGanesha(host, directory);

    const findings = await capturePackets(host, () =>
      runOverBothProtocols(host, directory, async (runCommand, name) => {
        expect(await runCommand("writeFile", `${name}-copy`, `${directory}/${name}`)).toBe(
          FILES[name].length,
        );
      }),
    );

    expect(findings).toEqual({ decoded: EVERY_KIND, malformed: [] });
  });
});
