/**
 * The payloads and checks of the ownership property. Child processes import this, so it cannot use vitest.
 */
import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";

export interface PlannedCall {
  /** One size is an `opaque` argument, and several are an array of them. */
  readonly sizes: readonly number[];
  /** Selects the content of the payloads. */
  readonly patternOffset: number;
  /** An array of opaques has no one-way procedure, so `message` is `call` for it. */
  readonly style: "call" | "send" | "message";
  readonly mutation: Mutation;
  /** Above 0, each argument is a view into a larger buffer. */
  readonly byteOffset: number;
}

export type Mutation = "overwrite" | "transfer";

export const MAX_PATTERN_OFFSET = 0xffff;

/** Contains no zero byte, so any payload byte is detectable in a region that must be zero. */
const PATTERN = Uint8Array.from(
  createHash("shake128", { outputLength: 2 ** 21 })
    .update("ownership")
    .digest(),
  (byte) => byte || 1,
);

export function getPayloads({ sizes, patternOffset }: PlannedCall): Uint8Array[] {
  return sizes.map((size, index) => PATTERN.subarray(patternOffset + index, patternOffset + index + size));
}

export function isOneway({ style, sizes }: PlannedCall): boolean {
  return style === "message" && sizes.length === 1;
}

export function formatDigest(array: Uint8Array): string {
  return `${array.length} bytes with CRC ${crc32(array)}`;
}

function transferArray(array: Uint8Array): Uint8Array {
  return structuredClone(array, { transfer: [array.buffer as ArrayBuffer] });
}

/** Applies `mutation` to `array`. Has no effect if its buffer is detached. */
export function mutateArray(array: Uint8Array, mutation: Mutation): void {
  if ((array.buffer as ArrayBuffer).detached) return;
  if (mutation === "transfer") transferArray(array);
  else new Uint8Array(array.buffer).fill(0xee);
}

/** Checks the arrays that the library returns, and collects each violation of the contract. */
export class ArrayInspector {
  readonly violations: string[] = [];

  /** Transfers the buffer of `array`, and returns the array in its new buffer. */
  checkAndTransfer(array: Uint8Array, subject: string): Uint8Array {
    const { buffer, byteOffset, length } = array;
    const addViolation = (text: string) => this.violations.push(`${subject} of ${length} bytes: ${text}`);
    try {
      const bytes = new Uint8Array(buffer);
      if (bytes.length > 2 * length) addViolation(`its buffer has ${bytes.length} bytes`);
      const margins = [bytes.subarray(0, byteOffset), bytes.subarray(byteOffset + length)];
      if (margins.some((margin) => Buffer.alloc(margin.length).compare(margin) !== 0)) {
        addViolation("its buffer has foreign bytes");
      }
      return transferArray(array);
    } catch (error) {
      addViolation(`its buffer cannot be transferred: ${error}`);
      return array;
    }
  }
}

interface EchoStub<T> {
  (value: T): T | Promise<T>;
  send(value: T): { wait(): T | Promise<T> };
}

/** The part of a `PROBE_V1` client, blocking or not, that the property calls. */
export interface EchoClient {
  readonly ECHO: EchoStub<Uint8Array>;
  readonly ECHO_ALL: EchoStub<Uint8Array[]>;
  readonly STORE: { message(value: Uint8Array): unknown };
}

/** Returns a function that waits for the results. */
function startCall(client: EchoClient, call: PlannedCall, args: Uint8Array[]): () => unknown {
  if (isOneway(call)) {
    const accepted = client.STORE.message(args[0]);
    return () => accepted;
  }
  const stub = (args.length === 1 ? client.ECHO : client.ECHO_ALL) as EchoStub<unknown>;
  const argument = args.length === 1 ? args[0] : args;
  if (call.style === "send") {
    const ticket = stub.send(argument);
    return () => ticket.wait();
  }
  const result = stub(argument);
  return () => result;
}

/** Sends `call` synchronously, mutates its arguments at once, and checks its results. */
export async function runCall(client: EchoClient, call: PlannedCall, inspector: ArrayInspector) {
  const payloads = getPayloads(call);
  const args = payloads.map((payload) => {
    const array = new Uint8Array(call.byteOffset + payload.length).subarray(call.byteOffset);
    array.set(payload);
    return array;
  });
  try {
    const waitForResults = startCall(client, call, args);
    for (const array of args) mutateArray(array, call.mutation);
    // The array of opaques is an argument too.
    args.length = 0;
    // A blocking client's tickets overlap only if all are sent before the first wait.
    await undefined;
    const results = [await waitForResults()].flat() as Uint8Array[];
    if (isOneway(call)) return;
    const actual = results.map((array) => formatDigest(inspector.checkAndTransfer(array, "a result"))).join();
    const expected = payloads.map(formatDigest).join();
    if (actual !== expected)
      inspector.violations.push(`${call.mutation}: expected ${expected}, got ${actual}`);
  } catch (error) {
    inspector.violations.push(`${call.mutation} of ${call.sizes} bytes: ${error}`);
  }
}
