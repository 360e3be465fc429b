import { MessageChannel } from "node:worker_threads";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { BY_REFERENCE_BYTES } from "../../xdr/limits.ts";
import { allocateQueue, MessageQueue } from "./message-queue.ts";
import { RESPONSE_FORMAT, type Response } from "./protocol.ts";
import { RING_BYTES } from "./shared-ring.ts";

const BODY_SIZES = [0, 1, 76, BY_REFERENCE_BYTES - 1, BY_REFERENCE_BYTES];
/** Enough of the largest copied bodies to fill the ring. */
const MAX_REPEAT_COUNT = RING_BYTES / BY_REFERENCE_BYTES + 4;

const summarizeResponse = ({ id, body, thrown }: Response) => [id, thrown, body?.toBase64()];

test("messages arrive intact and in order, whether the ring wraps, is full, or cannot encode them", () => {
  const burst = fc.record({
    size: fc.constantFrom(...BODY_SIZES),
    repeatCount: fc.integer({ min: 1, max: MAX_REPEAT_COUNT }),
    thrown: fc.constantFrom(undefined, undefined, "an error"),
    shouldReceive: fc.boolean(),
  });
  const property = fc.property(fc.array(burst, { minLength: 20, maxLength: 30 }), (bursts) => {
    const { port1, port2 } = new MessageChannel();
    const memory = allocateQueue();
    const sender = new MessageQueue(memory, port1, RESPONSE_FORMAT);
    const receiver = new MessageQueue(memory, port2, RESPONSE_FORMAT);
    const expected = [];
    const received: Response[] = [];
    for (const { size, repeatCount, thrown, shouldReceive } of bursts) {
      for (let i = 0; i < repeatCount; i++) {
        const id = expected.length;
        const response = { id, thrown, body: new Uint8Array(size).fill(id).fill(id + 1, size >> 1) };
        expected.push(summarizeResponse(response));
        sender.sendMessage(response);
      }
      if (shouldReceive) receiver.receiveMessages((response) => received.push(response));
    }
    receiver.receiveMessages((response) => received.push(response));
    port1.close();
    expect(received.map(summarizeResponse)).toEqual(expected);
    expect(receiver.hasMessages).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
});
