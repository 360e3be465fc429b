import { expect, test } from "vitest";
import { listPrograms, servePortmapper } from "../index.ts";
import { expectRpcError, startNode, startPair } from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3 } from "../testing/probe.gen.ts";
import { getPort, TCP } from "../transport/onc/testing/wire.ts";

test("a removed service finishes its calls, rejects new ones, and can be served again", async () => {
  const WORK = async (n) => {
    await server.removeService(PROBE_V1);
    return n;
  };
  const { server, probe } = await startPair({ WORK }, TCP);
  expect(await probe.WORK(4)).toBe(4);
  expect((await expectRpcError(probe.ADD(1, 2))).code).toBe("PROG_UNAVAIL");
  await expect(server.removeService(PROBE_V1)).rejects.toThrow("is not served");
  server.serve(PROBE_V1, { ADD: (a, b) => a * b });
  expect(await probe.ADD(2, 3)).toBe(6);
});

test("removeService unregisters only that version", async () => {
  const portmapper = await startNode(TCP);
  await servePortmapper(portmapper);
  const [rpcbindAddress] = portmapper.addresses;
  const server = await startNode({ ...TCP, rpcbindPort: getPort(rpcbindAddress) });
  for (const service of [SIDE_V2, SIDE_V3]) server.serve(service, { WORK: (n) => n });
  const listVersions = async () =>
    (await listPrograms(rpcbindAddress))
      .filter((each) => each.program === SIDE_V2.program)
      .map((each) => each.version);
  const registered = server.register();
  await server.removeService(SIDE_V2);
  await registered;
  expect(await listVersions()).toEqual([3]);
  const error = await expectRpcError(portmapper.client(SIDE_V2, server.addresses[0]).WORK(1));
  expect(error).toMatchObject({ code: "PROG_MISMATCH", low: 3, high: 3 });
  await server.close();
  expect(await listVersions()).toEqual([]);
});
