import type { IdlFlags } from "../../common/idl-options.ts";
import { isPipe } from "../../common/piped-sources.ts";
import { UsageError } from "../../common/run-program.ts";
import { listSecurityFiles } from "../node/options.ts";
import type { RecordFlags, ServerFlags } from "../node/run-server.ts";

const MAX_WORKERS = 1024;

export function isUdpAddress(address: string): boolean {
  return /^udp:/i.test(address);
}

/** Throws a `UsageError` for a flag that cannot work in several processes. Returns the listen addresses. */
export function checkWorkerFlags(flags: ServerFlags & IdlFlags & RecordFlags, workerCount: number): string[] {
  const { listen = ["ics://"] } = flags;
  if (workerCount > MAX_WORKERS)
    throw new UsageError(`--workers ${workerCount} exceeds the maximum of ${MAX_WORKERS}`);
  if (flags.id !== undefined || listen.some((address) => /^(ics|memory):/i.test(address))) {
    throw new UsageError(
      "--workers requires ONC RPC addresses in --listen, and no --id. For ics://, run one node for each core on its own port, and call them as a group",
    );
  }
  if (flags.record !== undefined)
    throw new UsageError("--workers excludes --record: record with 'icsctl gateway' in front of the workers");
  if (workerCount > 1 && flags.acceptGss !== undefined) {
    throw new UsageError(
      "--workers above 1 excludes --accept-gss: a Kerberos context exists in one process, and a client's next connection may reach another",
    );
  }
  if (workerCount > 1 && listen.every(isUdpAddress)) {
    throw new UsageError(
      "--workers above 1 requires a tcp://, tls://, unix:// or fd:// address: only worker 1 serves udp://, so that a resent call runs once",
    );
  }
  const { idl = [], clustertab, etcdCa, etcdCert, etcdKey, etcdPasswordFile } = flags;
  const paths = [
    ...idl,
    ...listSecurityFiles(flags),
    clustertab,
    etcdCa,
    etcdCert,
    etcdKey,
    etcdPasswordFile,
  ];
  const pipe = paths.find((path) => path !== undefined && isPipe(path));
  if (pipe)
    throw new UsageError(
      `--workers requires regular files, since each worker reads them: '${pipe}' is a pipe`,
    );
  return listen;
}
