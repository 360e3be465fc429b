import { expect, test } from "vitest";
import { startPair } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { startIcsctl } from "../../testing/icsctl.ts";

test("gateway prints its addresses first, relays from each, and exits cleanly on SIGTERM", async () => {
  const { app, address } = await startPair({});
  const listen = ["--listen", "tcp://127.0.0.1:0", "--listen", "udp://127.0.0.1:0"];
  const { child, nextLine, exited } = startIcsctl(["gateway", ...listen, "--to", address]);
  for (const scheme of ["tcp", "udp"]) {
    const bound = await nextLine();
    expect(bound).toMatch(new RegExp(`^${scheme}://127.0.0.1:[1-9]`));
    expect(await app.client(PROBE_V1, bound).ADD(2, 3)).toBe(5);
  }
  child.kill("SIGTERM");
  expect(await exited).toEqual([0, null]);
});
