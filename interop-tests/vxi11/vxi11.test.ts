import { expect, test } from "vitest";
import { describeInNamespace, getNodeCommand, Namespace } from "../testing/namespace.ts";

const IDENTITY = "ics-rpc,simulated instrument,0,1.0";

describeInNamespace({ lxi: "lxi-tools" }, "an instrument on our VXI-11 stubs", () => {
  test("lxi looks up the instrument through the embedded portmapper, and receives its response to *IDN?", async () => {
    const host = await Namespace.create();
    const instrument = host.spawn(
      getNodeCommand(new URL("testing/instrument.ts", import.meta.url), IDENTITY),
    );
    expect(await instrument.readLine()).toBe("ready");

    const response = await host.runChecked(["lxi", "scpi", "--address=127.0.0.1", "--timeout=30", "*IDN?"]);

    expect(response).toBe(`${IDENTITY}\n`);
    for (const procedure of ["CREATE_LINK", "DEVICE_WRITE", "DEVICE_READ", "DESTROY_LINK"]) {
      expect(await instrument.readLine()).toBe(procedure);
    }
  });
});
