import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export const OPENSSL = { openssl: "openssl" };

/** Creates a certificate authority with `openssl`. Its files are removed when the test ends. */
export function createAuthority() {
  const cwd = mkdtempSync(join(tmpdir(), "ics-tls-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const readPem = (name: string) => readFileSync(join(cwd, name), "utf8");
  const runRequest = (args: string) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 ${args}`;
    execFileSync("openssl", request.split(" "), { cwd, stdio: "pipe" });
  };
  runRequest(`-subj /CN=${randomUUID()} -keyout ca-key -out ca`);
  const ca = readPem("ca");
  return {
    ca,
    /** Returns a `tls` option with a new certificate for the IP address `host`. */
    issueCertificate(host = "127.0.0.1", commonName = "node") {
      runRequest(
        `-subj /CN=${commonName} -keyout key -out cert -CA ca -CAkey ca-key -addext subjectAltName=IP:${host}`,
      );
      return { ca, cert: readPem("cert"), key: readPem("key") };
    },
  };
}
