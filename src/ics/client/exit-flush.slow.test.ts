import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ICS_LOOPBACK, startPair, waitUntil } from "../../testing/nodes.ts";

const SENDER = join(import.meta.dirname, "../../testing/exiting-sender.ts");
const ONC = "tcp://127.0.0.1:0";

async function sendAndExit(listen, messageCount, messageBytes, options = {}) {
  const received = [];
  const handlers = { STORE: (blob) => void received.push(blob.length) };
  const { address } = await startPair(handlers, { listen: [listen], secret: options.secret });
  const args = [SENDER, address, messageCount, messageBytes, JSON.stringify(options)];
  return { received, ...(await promisify(execFile)(process.execPath, args.map(String))) };
}

test.each([
  ["ics", ICS_LOOPBACK],
  ["tcp", ONC],
  ["udp", "udp://127.0.0.1:0"],
  ["unix", `unix://${join(tmpdir(), `${randomUUID()}.sock`)}`],
])("process.exit() loses no awaited message over %s", async (_, listen) => {
  const { received, stderr } = await sendAndExit(listen, 10, 4);
  await waitUntil(() => received.length === 10);
  expect(stderr).toBe("");
});

test("over TLS, each message runs or is reported", async () => {
  const secret = randomBytes(32).toString("hex");
  const { received, stdout } = await sendAndExit(ICS_LOOPBACK, 10, 4, { secret, isListening: true });
  await waitUntil(() => received.length + Number(stdout) >= 10);
  expect(Number(stdout)).toBeLessThanOrEqual(10);
});

test.each([ICS_LOOPBACK, ONC])(
  "a message to %s that the kernel does not accept is reported",
  async (listen) => {
    const [withListener, withoutListener] = await Promise.all(
      [true, false].map((isListening) => sendAndExit(listen, 1, 48 * 2 ** 20, { isListening })),
    );
    expect(withListener).toMatchObject({ stdout: "1\n", stderr: "" });
    expect(withoutListener.stderr).toMatch(/1 one-way message.* may be lost: the process exited/);
  },
);
