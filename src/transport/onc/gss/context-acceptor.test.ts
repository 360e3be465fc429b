import { expect, test } from "vitest";
import { getMonotonicMs } from "../../../util/clock.ts";
import { toSlice } from "../datagram/datagram.ts";
import { ContextAcceptor, MAX_INCOMPLETE_CONTEXTS } from "./context-acceptor.ts";
import { GssError } from "./gss-library.ts";
import { decodeInitResult } from "./protocol.ts";

/** Uses mock contexts, for which a token is `continue`, `invalid` or the principal's name. */
function createAcceptor(capacity: number) {
  const undisposed = new Set();
  let tokenCount = 0;
  const acceptor = new ContextAcceptor(() => {
    let name = "";
    const context = {
      isEstablished: false,
      processToken(token) {
        [name] = String(token).split(" ");
        if (name === "invalid") throw new GssError("invalid token", 9 << 16, 0);
        context.isEstablished = name !== "continue";
        return new Uint8Array(0);
      },
      getPeerName: () => name,
      getLifetimeSeconds: () => 3600,
      dispose: () => undisposed.delete(context),
    };
    undisposed.add(context);
    return context;
  }, capacity);
  const sendToken = (name: string, handle?: Uint8Array) =>
    decodeInitResult(toSlice(acceptor.acceptToken(Buffer.from(`${name} ${tokenCount++}`), handle).result));
  const findContext = ({ handle }) => acceptor.established.findContext(handle);
  return { acceptor, undisposed, sendToken, findContext };
}

test("CONTINUE_INIT completes a context, which accepts no call before that", () => {
  const { sendToken, findContext, acceptor } = createAcceptor(4);
  const first = sendToken("continue");
  expect([first.major, sendToken("continue", first.handle).major]).toEqual([1, 1]);
  expect(findContext(first)).toBeUndefined();
  expect(sendToken("alice", first.handle)).toMatchObject({ major: 0, handle: first.handle });
  expect([findContext(first).principal, acceptor.incomplete.size]).toEqual(["alice", 0]);
});

test("unauthenticated requests evict no established context, and their memory is bounded", () => {
  const { sendToken, findContext, undisposed } = createAcceptor(1);
  const alice = sendToken("alice");
  for (let count = 0; count < 2 * MAX_INCOMPLETE_CONTEXTS; count++)
    for (const name of ["continue", "invalid", "WELLKNOWN/ANONYMOUS@WELLKNOWN:ANONYMOUS"]) sendToken(name);
  sendToken("invalid", alice.handle);
  expect(findContext(alice).principal).toBe("alice");
  expect(undisposed.size).toBe(1 + MAX_INCOMPLETE_CONTEXTS);
});

test("a full table evicts the least recently used context of the principal that has the most", () => {
  const { sendToken, findContext, acceptor, undisposed } = createAcceptor(4);
  const results = ["alice", "bob", "bob", "bob"].map((name) => sendToken(name));
  acceptor.established.markUsed(findContext(results[1]));
  sendToken("carol");
  expect(results.map((result) => findContext(result) !== undefined)).toEqual([true, true, false, true]);
  expect(undisposed.size).toBe(4);
});

test("incomplete and established contexts are freed when they expire", () => {
  const { sendToken, acceptor, undisposed } = createAcceptor(4);
  for (const name of ["alice", "continue"]) sendToken(name);
  const sizes = [0, 31_000, 3_601_000].map((elapsedMs) => {
    acceptor.removeExpired(getMonotonicMs() + elapsedMs);
    return undisposed.size;
  });
  expect(sizes).toEqual([2, 1, 0]);
});
