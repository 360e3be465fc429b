import { expect, test } from "vitest";
import { createRange, expectRpcError } from "../testing/nodes.ts";
import { startRecursivePair } from "./testing/recursive-pair.ts";

const LONG_TIMEOUT = { timeout: 60_000 };

test(
  "two nodes each complete 4,000 call chains that are nested three levels deep",
  LONG_TIMEOUT,
  async () => {
    const clients = await startRecursivePair();
    const chains = await Promise.all(
      clients.flatMap((client) => createRange(4000).map(() => client.BOUNCE(3))),
    );
    expect(new Set(chains.map(String))).toEqual(new Set(["0,1,2,3"]));
  },
);

test(
  "4,000 call chains on each of two nodes deadlock when nested calls stay at priority 0",
  LONG_TIMEOUT,
  async () => {
    const clients = await startRecursivePair({ priority: 0 });
    const signal = AbortSignal.timeout(2000);
    const chains = clients.flatMap((client) =>
      createRange(4000).map(() => expectRpcError(client.BOUNCE(3, { signal }))),
    );
    expect(new Set((await Promise.all(chains)).map(({ code }) => code))).toEqual(new Set(["CANCELLED"]));
  },
);
