// Two gateways that share a secret encrypt the traffic between a legacy ONC RPC client and server.
// After `npm run build`: node examples/gateway/link.js
import { randomBytes } from "node:crypto";
import { createNode } from "ics-rpc";
import { startCaptureProxy } from "./capture-proxy.js";
import { callLegacyServer, startLegacyServer } from "./legacy-programs.js";

const MESSAGE = "the safe opens with 4711";
const secret = randomBytes(32);

const server = await startLegacyServer();
const lastHop = await startCaptureProxy(server.address);

// On the server's host: icsctl gateway --listen ics://... --to tcp://... --secret-file cluster.key
const serverGateway = await createNode({ listen: ["ics://127.0.0.1:0"], secret });
serverGateway.forward(lastHop.address);
const middleHop = await startCaptureProxy(serverGateway.addresses[0]);

// On the client's host: icsctl gateway --listen tcp://... --to ics://... --secret-file cluster.key
const clientGateway = await createNode({ listen: ["tcp://127.0.0.1:0"], secret });
clientGateway.forward(middleHop.address);
const firstHop = await startCaptureProxy(clientGateway.addresses[0]);

const reply = await callLegacyServer(firstHop.address, MESSAGE);
console.log(`sent "${MESSAGE}", got "${reply}"`);

await clientGateway.close();
await serverGateway.close();
await server.close();

const hops = {
  "client to gateway": firstHop,
  "between the gateways": middleHop,
  "gateway to server": lastHop,
};
for (const [name, proxy] of Object.entries(hops)) {
  const bytes = await proxy.close();
  const readable = [MESSAGE, reply].filter((text) => bytes.includes(text));
  console.log(`${name}: ${bytes.length} bytes, ${readable.length} of 2 messages readable`);
}
