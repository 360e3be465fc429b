import { randomBytes } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { startPair } from "../../testing/nodes.ts";

test.each(["ics", "tcp"])(
  "%s: arguments that a handler retains stay valid after the read buffer is reused",
  async (scheme) => {
    const retained: Uint8Array[] = [];
    const retainBlob = (blob) => {
      retained.push(blob);
      return new Uint8Array();
    };
    const { probe } = await startPair({ ECHO: retainBlob }, { listen: [`${scheme}://127.0.0.1:0`] });
    const sent = [300_000, 20_000, 8, 17_000, 1_000_000, 20_000, 65_536, 20_000].map((size) =>
      randomBytes(size),
    );
    await Promise.all(sent.map((blob) => probe.ECHO(blob)));
    expect(retained.map((blob, index) => Buffer.compare(blob, sent[index]))).toEqual(sent.map(() => 0));
  },
);

test.each(["ics", "tcp"])(
  "%s: queued calls keep their arguments after the read buffer is reused",
  async (scheme) => {
    const echoLater = async (blob) => {
      await setImmediate();
      return blob;
    };
    const { probe } = await startPair({ ECHO: echoLater }, { listen: [`${scheme}://127.0.0.1:0`] });
    const sizes = [0, 5, 60, 64, 700, 2044, 2048, 17_000];
    const sent = Array.from({ length: 1600 }, (_, index) => randomBytes(sizes[index % sizes.length]));
    const echoed = await Promise.all(sent.map((blob) => probe.ECHO(blob)));
    expect(echoed.filter((blob, index) => !sent[index].equals(blob))).toEqual([]);
  },
);
