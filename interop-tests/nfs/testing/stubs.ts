/** NFS and MOUNT, compiled from libnfs's files in the corpus. */
import { loadSchema } from "../../../idl/index.ts";
import { loadModule } from "../../../src/cli/icsctl/schema/load-module.ts";
import { loadCorpusUnits } from "../../testing/corpus.ts";

const units = loadCorpusUnits().filter(({ name }) => name === "libnfs-nfs" || name === "libnfs-mount");

export const { MOUNT_V3, NFS_V3, createmode3, ftype3, mountstat3, nfsstat3, stable_how, time_how } =
  await loadModule(loadSchema(units.flatMap(({ files }) => files)));
