import { expect, test, vi } from "vitest";
import { createTempDirectory, describeWithCorpus, GANESHA, spawnGanesha } from "../nfs/testing/processes.ts";
import { getNodeCommand, Namespace } from "../testing/namespace.ts";
import { describeWithSid, startSidGanesha } from "../tls/testing/sid.ts";

vi.setConfig({ testTimeout: 40_000 });

const SESSIONS = ["holder", "waiter"].map((name) => ({ name, status: 0, hasBackchannel: true }));
const [NFS4ERR_DENIED, OP_CB_SEQUENCE, OP_CB_NOTIFY_LOCK] = [10_010, 11, 13];

async function runClient(host: Namespace, ...args: string[]) {
  const output = await host.runChecked([
    "timeout",
    "20",
    ...getNodeCommand(new URL("testing/nfs-client.ts", import.meta.url), ...args),
  ]);
  return output
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

describeWithCorpus(GANESHA, "an NFSv4.1 client on our stubs", () => {
  test("opens sessions with backchannels on nfs-ganesha", async () => {
    const host = await Namespace.create();
    await host.startRpcbind();
    await spawnGanesha(host, createTempDirectory({}), undefined, 4);
    expect(await runClient(host)).toEqual(SESSIONS);
  });

  // With the VFS backend, Debian 12's nfs-ganesha 4.3 has no reason to call back: it lacks delegations and CB_NOTIFY_LOCK.
  describeWithSid("with a current nfs-ganesha", () => {
    test("answers CB_NULL and CB_NOTIFY_LOCK, and then gets the lock", async () => {
      const { host } = await startSidGanesha({ ca: "", cert: "", key: "" }, "none", { file: "" });
      const events = await runClient(host, "x/file");
      const nullCalls = events.filter(({ callback }) => callback?.length === 0);
      expect(nullCalls.map(({ name }) => name).toSorted()).toEqual(["holder", "waiter"]);
      expect(events.filter((event) => !nullCalls.includes(event))).toEqual([
        ...SESSIONS,
        { name: "holder", lock: 0, flags: 0 },
        { name: "waiter", lock: NFS4ERR_DENIED, flags: 0 },
        { name: "waiter", callback: [OP_CB_SEQUENCE, OP_CB_NOTIFY_LOCK] },
        { name: "waiter", lock: 0, flags: 0 },
      ]);
    });
  });
});
