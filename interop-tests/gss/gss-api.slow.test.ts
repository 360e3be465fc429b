import { spawnSync } from "node:child_process";
import { afterAll, beforeAll, expect, test } from "vitest";
import { toSlice } from "../../src/transport/onc/datagram/datagram.ts";
import { AcceptorCredential, GssContext } from "../../src/transport/onc/gss/gss-api.ts";
import { getLibrary } from "../../src/transport/onc/gss/gss-library.ts";
import { protectBody, SERVICE_NUMBERS, unprotectBody } from "../../src/transport/onc/gss/protocol.ts";
import { KDC, type Kdc, KEYLESS_SERVICE, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { createContextPair } from "./testing/context-pair.ts";

const MESSAGE = Uint8Array.of(1, 2, 3, 4, 5, 6, 7, 8);

describeWith(KDC, "the GSS-API binding", () => {
  let kdc: Kdc;
  let credential: AcceptorCredential;
  beforeAll(async () => {
    kdc = await startKdc();
    credential = new AcceptorCredential(SERVICE);
  });
  afterAll(async () => {
    credential.dispose();
    await kdc.stop();
  });

  test("both ends report the other's principal and the lifetime", () => {
    using pair = createContextPair(SERVICE, credential);
    expect(pair.server.getPeerName()).toBe("alice@ICS.TEST");
    expect(pair.client.getPeerName()).toMatch(/^nfs\/localhost@/);
    expect(pair.client.getLifetimeSeconds()).toBeGreaterThan(3000);
    expect(pair.client.getLifetimeSeconds()).toBeLessThanOrEqual(3600);
  });

  test("exporting and importing a context leaves no copy of its keys in the parameter memory", () => {
    using pair = createContextPair(SERVICE, credential);
    const { input, output } = getLibrary();
    const exported = pair.client.exportContext();
    expect(exported.length).toBeLessThanOrEqual(output.scratch.length);
    expect(output.scratch.some(Boolean)).toBe(false);
    GssContext.importContext(exported).dispose();
    expect(input.scratch.some(Boolean)).toBe(false);
  });

  test.each(["integrity", "privacy"] as const)(
    "%s rejects an altered, reflected or renumbered body",
    (name) => {
      using pair = createContextPair(SERVICE, credential);
      const service = SERVICE_NUMBERS[name];
      const body = protectBody(pair.client, service, 7, MESSAGE);
      const { bytes, start, end } =
        unprotectBody(pair.server, service, 7, toSlice(body)) ?? expect.fail("the body was rejected");
      expect([...bytes.subarray(start, end)]).toEqual([...MESSAGE]);
      expect(unprotectBody(pair.server, service, 8, toSlice(body))).toBeUndefined();
      expect(unprotectBody(pair.client, service, 7, toSlice(body))).toBeUndefined();
      for (let index = 0; index < body.length; index++) {
        const altered = new Uint8Array(body);
        altered[index] ^= 1;
        expect(unprotectBody(pair.server, service, 7, toSlice(altered)), `byte ${index}`).toBeUndefined();
      }
    },
  );

  test("a disposed context verifies nothing", () => {
    using pair = createContextPair(SERVICE, credential);
    const [mic, token] = [pair.client.getMic(MESSAGE), pair.client.wrap(MESSAGE)];
    pair.server.dispose();
    expect(pair.server.verifyMic(MESSAGE, mic)).toBe(false);
    expect(pair.server.unwrap(token)).toBeUndefined();
    expect(pair.server.getLifetimeSeconds()).toBe(0);
    expect(() => pair.server.getMic(MESSAGE)).toThrow("cannot compute a checksum");
  });

  test("errors have the library's text", () => {
    expect(() => new AcceptorCredential(KEYLESS_SERVICE)).toThrow(/No key table entry found/);
    expect(() => GssContext.createInitiator("absent@localhost").processToken()).toThrow(
      /absent\/localhost@ICS.TEST not found in Kerberos database/,
    );
    expect(() => GssContext.createAcceptor(credential).processToken(MESSAGE)).toThrow(/cannot accept/);
  });

  test.each([
    [["--no-experimental-ffi"], /node:ffi.*install the latest Node.js 26/],
    [["--permission", "--allow-fs-read=*"], /pass --allow-ffi/],
  ])("with %s, the error names the remedy", (flags, expected) => {
    const url = new URL("../../src/transport/onc/gss/gss-api.ts", import.meta.url);
    const script = `(await import(${JSON.stringify(url)})).loadGssApi()`;
    const { stderr } = spawnSync(process.execPath, [...flags, "--input-type=module", "-e", script]);
    expect(/^Error: .*/m.exec(String(stderr))?.[0]).toMatch(expected);
  });
});
