// Simulates a legacy client and server that use unencrypted ONC RPC, without ICS.
import { createNode } from "ics-rpc";
import { SHOUT_V1 } from "./shout.gen.js";

export async function startLegacyServer() {
  const node = await createNode({ listen: ["tcp://127.0.0.1:0"] });
  node.serve(SHOUT_V1, { SHOUT: (text) => text.toUpperCase() });
  return { address: node.addresses[0], close: () => node.close() };
}

export async function callLegacyServer(address, text) {
  const node = await createNode();
  const reply = await node.client(SHOUT_V1, address).SHOUT(text);
  await node.close();
  return reply;
}
