import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { createTempFile, ICSCTL } from "../../src/cli/testing/icsctl.ts";
import { createRange } from "../../src/testing/nodes.ts";
import { describeInNamespace, getNodeCommand, Namespace, RPCBIND } from "../testing/namespace.ts";
import { RPCGEN } from "../testing/peers.ts";

const getClientCommand = (...args: string[]) =>
  getNodeCommand(new URL("testing/client.ts", import.meta.url), ...args);
const runClient = async (host: Namespace, ...args: string[]) =>
  JSON.parse(await host.runChecked(getClientCommand(...args)));
const parseNumbers = (text: string) => (text.match(/\d+/g) ?? []).map(Number);

async function buildReference() {
  const host = await Namespace.create();
  const reference = createTempFile("reference", "");
  const source = fileURLToPath(new URL("testing/reference.c", import.meta.url));
  await host.runChecked(["cc", "-I/usr/include/tirpc", source, "-ltirpc", "-o", reference]);
  return { host, reference };
}

describeInNamespace(
  { ...RPCGEN, ...RPCBIND, nft: "nftables", setpriv: "util-linux" },
  "libtirpc's behaviour",
  () => {
    test.each(["--clear-groups", "--groups=0,4", `--groups=${createRange(20).map((index) => index + 1)}`])(
      "auth: {} has the groups of authunix_create_default with %s",
      async (flag) => {
        const { host, reference } = await buildReference();
        const expected = parseNumbers(await host.runChecked(["setpriv", flag, reference, "groups"]));
        const actual = JSON.parse(await host.runChecked(["setpriv", flag, ...getClientCommand("getGroups")]));
        expect(actual).toEqual([expected, [], []]);
      },
    );

    test("libtirpc rejects an AUTH_SYS body that is too short, and accepts one with trailing bytes", async () => {
      const { host, reference } = await buildReference();
      for (const [byteCount, status] of [
        [21, 1],
        [24, 0],
        [25, 0],
        [28, 0],
      ]) {
        expect(await host.runChecked([reference, "credential", `${byteCount}`])).toContain(
          `status ${status}`,
        );
      }
    });

    test.each(["tcp", "udp"])(
      "%s clients use every port that bindresvport does, and no other",
      async (protocol) => {
        const { host, reference } = await buildReference();
        const expected = parseNumbers(await host.runChecked([reference, "ports"]));
        expect(new Set(await runClient(host, "getSourcePorts", protocol))).toEqual(new Set(expected));
      },
    );

    test.each(["call", "message"])(
      "a flow whose packets are dropped before a %s is replaced",
      async (kind) => {
        expect(new Set(await runClient(await Namespace.create(), "dropFlow", kind)).size).toBe(2);
      },
    );

    test("UNSET of an absent entry succeeds, on rpcbind and on icsctl portmap", async () => {
      const [real, embedded] = [await Namespace.create(), await Namespace.create()];
      await Promise.all([real.startRpcbind(), embedded.spawn(getNodeCommand(ICSCTL, "portmap")).readLine()]);
      for (const host of [real, embedded])
        expect(await runClient(host, "unsetEntries")).toEqual([true, true]);
    });
  },
);
