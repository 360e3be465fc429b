import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createTempFile, ICSCTL, runIcsctl } from "../../src/cli/testing/icsctl.ts";
import type { Credentials } from "../../src/index.ts";
import { createAuthority, OPENSSL } from "../../src/testing/authority.ts";
import { expectRpcError, ICS_LOOPBACK, startNode, startPair } from "../../src/testing/nodes.ts";
import { createLineReader } from "../../src/testing/output.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { findFreePort } from "../testing/free-port.ts";
import { describeWith } from "../testing/peers.ts";
import serveTraffic from "./testing/traffic.ts";

const IDS = [1, 2, 3];
const [PREVIOUS, NEXT] = ["the previous secret of the test", "the next secret of the test"];
const PROBE_IDL = join(import.meta.dirname, "../../src/testing/probe.x");

/** Returns the initial credentials of node `id`, and those of the three steps in docs/security.md. */
type CreateSteps = (id: number) => Credentials[];

function planSecretRotation(): CreateSteps {
  const steps = [
    [PREVIOUS, PREVIOUS],
    [PREVIOUS, NEXT],
    [NEXT, PREVIOUS],
    [NEXT, NEXT],
  ];
  return () => steps.map((secret) => ({ secret }));
}

function planCertificateRotation(): CreateSteps {
  const authorities = [createAuthority(), createAuthority()];
  const ca = authorities.map((each) => each.ca).join("");
  return (id) => {
    const [previous, next] = authorities.map((each) => each.issueCertificate(`127.0.0.${id}`));
    return [previous, { ...previous, ca }, { ...next, ca }, next].map((tls) => ({ tls }));
  };
}

/** Returns each flag with the content of its file. */
function listFiles({ secret, tls }: Credentials): string[][] {
  if (secret) return secret.map((each) => ["--secret-file", `${each}\n`]);
  return Object.entries(tls).map(([name, pem]) => [`--tls-${name}`, pem]);
}

async function startCommand(args: string[], credentials: Credentials) {
  const files = listFiles(credentials).map(([flag, content]) => [
    flag,
    createTempFile("credential", content),
  ]);
  const child = spawn(process.execPath, [ICSCTL, ...args, ...files.flat()]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const readErrorLine = createLineReader({ stdout: child.stderr, spawnargs: child.spawnargs });
  const address = await createLineReader(child)();
  const paths = files.map(([, path]) => path);

  async function reloadFiles(): Promise<string> {
    child.kill("SIGHUP");
    for (;;) {
      const line = await readErrorLine();
      if (line.startsWith("icsctl:")) return line;
    }
  }

  async function setSecurity(next: Credentials) {
    for (const [index, [, content]] of listFiles(next).entries()) writeFileSync(paths[index], content);
    expect(await reloadFiles()).toBe(`icsctl: reloaded ${paths.join(", ")}`);
  }

  return { child, address, paths, reloadFiles, setSecurity };
}

const START_MEMBER = {
  async setSecurity(id: number, clustertab: string, credentials: Credentials) {
    const node = await startNode({ id, clustertab, ...credentials });
    serveTraffic(node);
    return node;
  },
  SIGHUP(id: number, clustertab: string, credentials: Credentials) {
    const module = join(import.meta.dirname, "testing/traffic.ts");
    return startCommand(["serve", module, "--id", `${id}`, "--clustertab", clustertab], credentials);
  },
};

describeWith(OPENSSL, "rotation", () => {
  test.for([
    ["secret", "setSecurity", planSecretRotation],
    ["certificates and authority", "setSecurity", planCertificateRotation],
    ["secret", "SIGHUP", planSecretRotation],
    ["certificates and authority", "SIGHUP", planCertificateRotation],
  ])("three nodes change their %s through %s, with no failed call", async ([, method, planRotation]) => {
    const createSteps = planRotation();
    const steps = IDS.map(createSteps);
    const addresses = await Array.fromAsync(IDS, async (id) => `ics://127.0.0.${id}:${await findFreePort()}`);
    const clustertab = createTempFile("clustertab", IDS.map((id) => `${id} ${addresses[id - 1]}\n`).join(""));
    const members = await Promise.all(
      IDS.map((id) => START_MEMBER[method](id, clustertab, steps[id - 1][0])),
    );
    const controllerSteps = createSteps(4);
    const controller = await startNode(controllerSteps[0]);
    const everyMember = controller.broadcast(PROBE_V1, addresses);
    await everyMember.WORK(1);
    for (const step of [1, 2, 3]) {
      controller.setSecurity(controllerSteps[step]);
      for (const [index, member] of members.entries()) {
        await member.setSecurity(steps[index][step]);
        for (const { result } of await everyMember.GREET("")) {
          expect(JSON.parse(result).failures).toEqual([]);
          expect(JSON.parse(result).callCount).toBeGreaterThan(0);
        }
      }
    }
    await everyMember.WORK(0);
    // Step 1 trusts the new authority, so only the server can reject this client.
    const [outdated, current] = await Promise.all([1, 3].map((step) => startNode(controllerSteps[step])));
    outdated.on("fault", () => {});
    for (const address of addresses) {
      expect((await expectRpcError(outdated.client(PROBE_V1, address).ADD(2, 3))).reason).toMatch(
        /handshake/,
      );
      expect(await current.client(PROBE_V1, address).ADD(2, 3)).toBe(5);
    }
  });

  test("--tls-ca, or --tls-cert with --tls-key, is a usage error for an ics:// listener", async () => {
    const { ca, cert, key } = createAuthority().issueCertificate();
    for (const tls of [{ ca }, { cert, key }]) {
      const flags = listFiles({ tls }).flatMap(([flag, pem]) => [flag, createTempFile("pem", pem)]);
      expect(await runIcsctl(["mock", "--idl", PROBE_IDL, ...flags])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining("all of --tls-ca, --tls-cert and --tls-key"),
      });
    }
  });
});

test.for(["mock", "gateway"])("%s reloads on SIGHUP, and keeps its secret if a file is bad", async (name) => {
  const backend = await startPair({}, { listen: ["tcp://127.0.0.1:0"] });
  const flags = name === "mock" ? ["--idl", PROBE_IDL] : ["--to", backend.address];
  const command = await startCommand([name, "--listen", ICS_LOOPBACK, ...flags], { secret: [PREVIOUS] });
  const callWithSecret = async (secret: string) =>
    (await startNode({ secret })).client(PROBE_V1, command.address).ADD(2, 3);
  writeFileSync(command.paths[0], "");
  expect(await command.reloadFiles()).toMatch(/previous settings remain: 'secret' has 0 bytes/);
  rmSync(command.paths[0]);
  expect(await command.reloadFiles()).toMatch(/previous settings remain: cannot read .*no such file/);
  expect(await callWithSecret(PREVIOUS)).toBeTypeOf("number");
  await command.setSecurity({ secret: [NEXT] });
  expect(await callWithSecret(NEXT)).toBeTypeOf("number");
  command.child.kill("SIGTERM");
  expect(await once(command.child, "exit")).toEqual([0, null]);
});
