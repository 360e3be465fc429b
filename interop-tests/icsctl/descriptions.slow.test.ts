import { existsSync } from "node:fs";
import { loadCorpusUnits } from "../testing/corpus.ts";
import { DEBIAN_UNITS } from "../testing/debian.ts";
import { describeIf } from "../testing/peers.ts";
import { testDescriptions } from "./testing/descriptions.ts";

const units = [...DEBIAN_UNITS.filter(({ files }) => files.every(existsSync)), ...loadCorpusUnits()];

describeIf(
  units.length > 0,
  "install rpcsvc-proto, or set XDR_CORPUS",
  "descriptions of third-party .x files",
  () => testDescriptions(units),
);
