/** `exiting-sender.ts ADDRESS COUNT BYTES OPTIONS_JSON`: sends messages, and exits in the tick of the last. */
import { createNode } from "../index.ts";
import { PROBE_V1 } from "./probe.gen.ts";

const [address, messageCount, messageBytes, optionsJson] = process.argv.slice(2);
const { isListening, secret } = JSON.parse(optionsJson);
const node = await createNode({ reservedPort: false, secret });
if (isListening) node.on("lost", ({ messages }) => console.log(messages));
const probe = node.client(PROBE_V1, address);
for (let n = 0; n < Number(messageCount); n++)
  await probe.STORE.message(new Uint8Array(Number(messageBytes)));
process.exit(0);
