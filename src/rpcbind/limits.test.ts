import { expect, test, vi } from "vitest";
import { createRange } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { loadDns } from "../util/builtins.ts";
import { callRpcbind } from "./client.ts";
import { findPort } from "./lookup.ts";

vi.mock("./client.ts");

test.each([16, 17])("of a host's %i addresses, a lookup queries 16", async (count) => {
  vi.spyOn(loadDns(), "lookup").mockResolvedValue(
    createRange(count).map((n) => ({ address: `127.0.0.${n + 1}`, family: 4 })),
  );
  vi.mocked(callRpcbind).mockReset().mockResolvedValue(0);
  const port = findPort(111, "tcp", "many.test", PROBE_V1, new AbortController().signal);
  await expect(port).rejects.toThrow("PROG_UNAVAIL");
  expect(callRpcbind).toHaveBeenCalledTimes(16);
});
