import { expect, test } from "vitest";
import { startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

test.each([
  [{ gss: undefined }, "auth.gss must be an object, not undefined"],
  [
    { gss: { service: "nfs/files" } },
    'auth.gss.service must be SERVICE@HOST, such as nfs@files, not "nfs/files"',
  ],
  [
    { gss: { service: "nfs@files", protection: "krb5p" } },
    'one of authentication, integrity, privacy, not "krb5p"',
  ],
  [{ gss: { service: "nfs@files", level: "privacy" } }, "unknown auth.gss field 'level'"],
  [{ gss: { service: "nfs@files" }, uid: 0 }, "auth.gss and auth.uid are mutually exclusive"],
])("auth %j is rejected by client, forward and a call", async (auth, message) => {
  const node = await startNode();
  const options = { auth } as never;
  expect(() => node.client(PROBE_V1, "memory://unused", options)).toThrow(message);
  expect(() => node.forward("memory://unused", options)).toThrow(message);
  await expect(async () => node.client(PROBE_V1, "memory://unused").ADD(1, 2, options)).rejects.toThrow(
    message,
  );
});

test.for([{}, { uid: 0 }, false])(
  "a call's auth %j cannot replace the auth.gss of its client",
  async (auth) => {
    const node = await startNode();
    const defaults = { auth: { gss: { service: "nfs@files" } } };
    for (const stubs of [
      node.client(PROBE_V1, "memory://unused", defaults),
      node.broadcast(PROBE_V1, ["memory://unused"], defaults),
    ])
      await expect(stubs.ADD(1, 2, { auth })).rejects.toThrow("a call's auth requires gss too");
  },
);
