import { startNode } from "../testing/nodes.ts";
import { testOwnership } from "../testing/ownership/property.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";

for (const front of ["ics", "tcp"]) {
  for (const back of ["ics", "tcp"]) {
    testOwnership(`a gateway from ${front}:// to ${back}://`, {
      async startNodes(serverOptions, appOptions) {
        const server = await startNode({ listen: [`${back}://127.0.0.1:0`], ...serverOptions });
        const gateway = await startNode({ listen: [`${front}://127.0.0.1:0`] });
        gateway.forward(PROBE_V1, server.addresses[0]);
        return { server, app: await startNode(appOptions), address: gateway.addresses[0] };
      },
      blockingOptions: {},
    });
  }
}
