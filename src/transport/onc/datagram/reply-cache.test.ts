import { expect, test } from "vitest";
import { createCallKey, ReplyCache } from "./reply-cache.ts";

const SMALL = Uint8Array.of(0, 128, 255);
const LARGE = new Uint8Array(60_000);

function runCall(cache: ReplyCache, client: string, id: number, reply?: Uint8Array, isIdempotent = false) {
  const key = createCallKey(client, [id], isIdempotent);
  if (cache.findCall(key, 0) !== "new" || !cache.startCall(key))
    throw new Error(`call ${id} was not started`);
  cache.finishCall(key, 0, reply);
  return key;
}

test("a call is kept for a minute after each resend, and for as long as it runs", () => {
  const cache = new ReplyCache();
  const running = createCallKey("a", [0], false);
  cache.startCall(running);
  const [resent, unanswered] = [runCall(cache, "a", 1, SMALL), runCall(cache, "a", 2)];
  for (let time = 60_000; time <= 600_000; time += 60_000) {
    cache.removeExpired(time);
    expect(cache.findCall(resent, time)).toEqual(Buffer.from(SMALL));
    expect(cache.findCall(unanswered, time)).toBe("unanswered");
  }
  for (const time of [700_000, 800_000]) cache.removeExpired(time);
  expect([resent, unanswered, running].map((key) => cache.findCall(key, 800_000))).toEqual([
    "new",
    "new",
    "unanswered",
  ]);
});

test("eviction removes the largest client's oldest replies, and only its idempotent calls may run again", () => {
  const cache = new ReplyCache();
  const light = runCall(cache, "light", 0, LARGE);
  const idempotent = runCall(cache, "heavy", -1, LARGE, true);
  const keys = Array.from({ length: 2400 }, (_, index) => runCall(cache, "heavy", index, LARGE));
  const results = keys.map((key) => cache.findCall(key, 0));
  const keptCount = results.filter((result) => result instanceof Uint8Array).length;
  expect(keptCount * LARGE.length).toBeLessThan(64 * 2 ** 20);
  expect(keptCount * LARGE.length).toBeGreaterThan(48 * 2 ** 20);
  expect(results.slice(0, -keptCount)).toEqual(new Array(2400 - keptCount).fill("evicted"));
  expect(cache.findCall(idempotent, 0)).toBe("new");
  expect(cache.findCall(light, 0)).toHaveLength(LARGE.length);
});

test("large replies to many ports do not evict a small one", () => {
  const cache = new ReplyCache();
  const light = runCall(cache, "light", 0, SMALL);
  const keys = Array.from({ length: 1200 }, (_, port) => runCall(cache, `heavy:${port}`, 0, LARGE));
  expect(cache.findCall(keys[0], 0)).toBe("evicted");
  expect(cache.findCall(light, 0)).toHaveLength(SMALL.length);
});

test("a full cache evicts no call, and starts only idempotent calls until some expire", () => {
  const cache = new ReplyCache(150_000);
  const keys = Array.from({ length: 150_000 }, (_, index) => runCall(cache, "a", index));
  const next = createCallKey("b", [0], false);
  expect(cache.startCall(next)).toBe(false);
  expect(cache.startCall(createCallKey("b", [1], true))).toBe(true);
  expect(keys.slice(10).filter((key) => cache.findCall(key, 0) !== "unanswered")).toEqual([]);
  cache.removeExpired(75_000);
  expect(cache.startCall(next)).toBe(true);
});

test.each([4, 1000])("a reply of %i bytes is copied out of its buffer", (byteCount) => {
  const cache = new ReplyCache();
  const pool = new Uint8Array(2000).fill(7);
  const key = runCall(cache, "a", 0, pool.subarray(8, 8 + byteCount));
  pool.fill(0);
  expect([...(cache.findCall(key, 0) as Uint8Array)]).toEqual(new Array(byteCount).fill(7));
});
