// Usage: `gateway.ts ADDRESS`. Forwards ONC RPC over TCP to ADDRESS. Responds to each input line with its listen
// address.
import { createNode } from "ics-rpc";
import { serveRequests } from "../worker.ts";

const node = await createNode({ listen: ["tcp://127.0.0.1:0"] });
node.forward(process.argv[2]);

await serveRequests(() => node.addresses[0]);
