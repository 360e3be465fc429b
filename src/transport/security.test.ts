import { createPrivateKey } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeWith } from "../../interop-tests/testing/peers.ts";
import { createNode } from "../index.ts";
import { createAuthority, OPENSSL } from "../testing/authority.ts";
import { ICS_LOOPBACK, startNode, startPair } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { SecurityHolder } from "./security.ts";

const secret = "a secret of enough bytes";

test.for([
  [{}, "requires 'secret' or 'tls'"],
  [{ secret: undefined }, "requires 'secret' or 'tls'"],
  [{ insecure: true }, "unknown setSecurity option 'insecure'"],
  [{ secret: "" }, "'secret' has 0 bytes"],
  [{ secret: null }, "'secret' must be a string or a Uint8Array, not null"],
  [{ secret: [] }, "'secret' has 0 elements, expected 1 to 8"],
  [{ secret: Array(9).fill(secret) }, "'secret' has 9 elements"],
  [{ secret: [`new ${secret}`, "short"] }, "'secret[1]' has 5 bytes"],
  [{ secret: `new ${secret}`, tls: { ca: "text" } }, "'tls.ca': it contains no PEM certificate"],
])("setSecurity(%j) throws, and the previous secret still works", async ([credentials, message]) => {
  const { server, probe } = await startPair({}, { secret }, { secret });
  expect(() => server.setSecurity(credentials)).toThrow(message);
  expect(await probe.ADD(2, 3)).toBe(5);
});

describeWith(OPENSSL, "the tls option", () => {
  test("an incomplete, truncated or mismatched value is rejected with the name of its field", async () => {
    const authority = createAuthority();
    const [tls, other] = [authority.issueCertificate(), authority.issueCertificate()];
    const encryptKey = (type) =>
      createPrivateKey(tls.key).export({ type, format: "pem", cipher: "aes128", passphrase: secret });
    for (const [invalid, message] of [
      [{ cert: tls.cert, key: tls.key, CA: tls.ca }, "unknown tls field 'CA'"],
      [{ cert: tls.cert, key: tls.key, requestCert: true }, "unknown tls field 'requestCert'"],
      [{ ...tls, key: encryptKey("pkcs8") }, "'tls.key': it is encrypted"],
      [{ ...tls, key: encryptKey("sec1") }, "'tls.key': it is encrypted"],
      [{}, "requires 'ca', or 'cert' and 'key'"],
      [{ cert: tls.cert }, "both 'cert' and 'key'"],
      [{ ...tls, ca: "" }, "invalid 'tls.ca'"],
      [{ ...tls, ca: [] }, "invalid 'tls.ca'"],
      [{ ...tls, ca: tls.ca + tls.ca.slice(0, 200) }, "invalid 'tls.ca'"],
      [{ ...tls, cert: tls.key }, "invalid 'tls.cert'"],
      [{ ...tls, key: "" }, "invalid 'tls.key'"],
      [{ ...tls, key: other.key }, "not the private key of 'tls.cert'"],
    ])
      await expect(createNode({ tls: invalid })).rejects.toThrow(message);
  });

  test("ics:// rejects a partial value when it is used, unless the node has a secret", async () => {
    const { ca, cert, key } = createAuthority().issueCertificate();
    for (const tls of [{ ca }, { cert, key }]) {
      const node = await startNode({ tls });
      expect(() => node.client(PROBE_V1, "ics://127.0.0.1:1")).toThrow("all of 'ca', 'cert' and 'key'");
      await expect(createNode({ tls, listen: [ICS_LOOPBACK] })).rejects.toThrow("all of 'ca', 'cert'");
      expect(await (await startPair({}, { tls, secret }, { secret })).probe.ADD(2, 3)).toBe(5);
    }
  });

  test("ca takes an array, or concatenated files that have a BOM and CRLF", async () => {
    const [first, second] = [createAuthority(), createAuthority()];
    const bundle = [first, second].map(({ ca }) => `\ufeff${ca.replaceAll("\n", "\r\n")}`).join("");
    const { probe } = await startPair(
      {},
      { tls: { ...second.issueCertificate(), ca: [second.ca, Buffer.from(first.ca)] } },
      { tls: { ...first.issueCertificate(), ca: bundle } },
    );
    expect(await probe.ADD(2, 3)).toBe(5);
  });

  test.for(["\n\n", "\r\n  ", "\r"])(
    "each field may have a BOM, and %j between its lines",
    async (separator) => {
      const fields = Object.entries(createAuthority().issueCertificate());
      const tls = Object.fromEntries(
        fields.map(([name, pem]) => [name, `\ufeff${pem.replaceAll("\n", separator)}`]),
      );
      expect(await (await startPair({}, { tls }, { tls })).probe.ADD(2, 3)).toBe(5);
    },
  );

  test("an update keeps an omitted option, and cannot remove a field or change the security of ics://", () => {
    const tls = createAuthority().issueCertificate();
    const holder = new SecurityHolder({ secret, tls });
    const previous = holder.current;
    expect(() => holder.update({ tls: { cert: tls.cert, key: tls.key } })).toThrow("remove 'tls.ca'");
    expect(holder.current).toBe(previous);
    holder.update({ secret: `new ${secret}` });
    expect(holder.current.tls).toBe(previous.tls);
    expect(() => new SecurityHolder({ tls }).update({ secret })).toThrow("from 'tls' to 'secret'");
    expect(() => new SecurityHolder().update({ tls })).toThrow("from plain text to 'tls'");
  });

  test("an update rejects an expired certificate", () => {
    const tls = createAuthority().issueCertificate();
    const holder = new SecurityHolder({ tls });
    vi.setSystemTime(Date.now() + 2 * 86_400_000);
    onTestFinished(() => void vi.useRealTimers());
    expect(() => holder.update({ tls })).toThrow("it is valid only from");
  });
});
