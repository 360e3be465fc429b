/** Makes one call of each kind over ICS, on port 4000 of a namespace's loopback. */
import { createNode } from "../../../src/index.ts";
import { LEGACY_V2 } from "../../legacy/legacy.gen.ts";

const ADDRESS = "ics://127.0.0.1:4000";

await using server = await createNode({ listen: [ADDRESS] });
server.serve(LEGACY_V2, { NEGATE: (value) => -value, NOTE() {}, REVERSE: (bytes) => bytes.toReversed() });
await using node = await createNode();
const client = node.client(LEGACY_V2, ADDRESS, { auth: { uid: 1000 } });
await client.NEGATE(42, { metadata: { tenant: "7" } });
await client.NOTE(7, { metadata: { note: "x".repeat(16_000) } });
await client.REVERSE(new Uint8Array(200_001).fill(3));
await client.FAIL().catch(() => {});
