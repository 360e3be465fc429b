/** `released-node.ts serve`, or `released-node.ts call ADDRESS SAMPLE_HEX`. record.ts runs it on the release. */
import { createNode } from "ics-rpc";
import { xdr_everything } from "../frozen.gen.ts";
import { callScenario, serveScenario } from "./scenario.ts";

const [role, address, sampleHex] = process.argv.slice(2);
if (role === "serve") {
  const node = await createNode({ listen: ["ics://127.0.0.1:0", "tcp://127.0.0.1:0"] });
  serveScenario(node);
  console.log(node.addresses.join(" "));
} else {
  await using node = await createNode();
  await callScenario(node, address, xdr_everything.decode(Buffer.from(sampleHex, "hex")));
}
