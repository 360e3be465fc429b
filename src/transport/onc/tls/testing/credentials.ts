import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const REQUEST = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";

/** Creates an authority, and a certificate of it with the Common Name `node` and the given alternative names. */
export function createCredentials(names = "IP:127.0.0.1,IP:::1,DNS:localhost") {
  using directory = mkdtempDisposableSync(join(tmpdir(), "ics-tls-"));
  for (const flags of [
    "-subj /CN=authority -keyout ca-key -out ca",
    `-subj /CN=node -keyout key -out cert -CA ca -CAkey ca-key -addext subjectAltName=${names} -addext basicConstraints=CA:FALSE`,
  ]) {
    execFileSync("openssl", `${REQUEST} ${flags}`.split(" "), { cwd: directory.path, stdio: "pipe" });
  }
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) =>
    readFileSync(join(directory.path, name), "utf8"),
  );
  return { ca, cert, key };
}
