/**
 * `node --expose-gc measure-memory.ts SERVICE ROUNDS`. Each round creates contexts and makes calls, through both a
 * client and a server, and prints the resident bytes outside V8's heap.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import { createNode } from "../../../src/index.ts";
import { AcceptorCredential, GssContext } from "../../../src/transport/onc/gss/gss-api.ts";
import { ECHO_V1 } from "../echo.gen.ts";
import { createContextPair } from "./context-pair.ts";

const [service, roundCount] = process.argv.slice(2);
const message = new Uint8Array(2048);
const server = await createNode({ listen: ["tcp://127.0.0.1:0"], gss: { service } });
server.serve(ECHO_V1, { ECHO: (bytes) => bytes });

/** Calls every function of the binding, also with invalid input. */
function exerciseBinding() {
  const credential = new AcceptorCredential(service);
  using pair = createContextPair(service, credential);
  const acceptor = GssContext.createAcceptor(credential);
  try {
    acceptor.processToken(message);
  } catch {
    acceptor.dispose();
  }
  pair.server.getPeerName();
  pair.server.getLifetimeSeconds();
  for (let count = 0; count < 10; count++) {
    const token = pair.client.wrap(message);
    pair.server.verifyMic(message, pair.client.getMic(message));
    pair.server.unwrap(token);
    token[100] ^= 1;
    pair.server.unwrap(token);
  }
  credential.dispose();
}

async function exerciseClient(protection: "integrity" | "privacy") {
  const node = await createNode({ reservedPort: false });
  const echo = node.client(ECHO_V1, server.addresses[0], { auth: { gss: { service, protection } } });
  await Promise.all(Array.from({ length: 10 }, () => echo.ECHO(message)));
  await node.close();
}

for (let round = 0; round < Number(roundCount); round++) {
  for (let count = 0; count < 250; count++) {
    exerciseBinding();
    await exerciseClient(count % 2 ? "integrity" : "privacy");
    if (count % 50 === 49) globalThis.gc?.();
  }
  await nextTurn();
  const { rss, heapTotal } = process.memoryUsage();
  console.log(rss - heapTotal);
}
await server.close();
