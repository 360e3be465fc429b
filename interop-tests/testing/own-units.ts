import { join } from "node:path";
import { inspect } from "node:util";

const SOURCES: Record<string, string[]> = {
  "every-type": ["interop-tests/every-type/every-type.x"],
  bench: ["bench/bench.x", "bench/codecs/shapes.x"],
  calc: ["examples/calc/calc.x"],
  credentials: ["src/ics/common/credentials.x"],
  inspection: ["src/inspection/inspection.x"],
  legacy: ["interop-tests/legacy/legacy.x"],
  probe: ["src/testing/probe.x"],
  rpcbind: ["src/rpcbind/rpcbind.x"],
  vxi11: ["interop-tests/vxi11/vxi11.x"],
  wire: ["src/transport/channels/wire.x"],
};

/** The project's own `.x` files, each with its recording: lines of `type<TAB>hex<TAB>value`. */
export const OWN_UNITS = Object.entries(SOURCES).map(([name, files]) => ({
  name,
  files: files.map((file) => join(import.meta.dirname, `../../${file}`)),
  recording: new URL(`../recorded/${name}.tsv`, import.meta.url),
}));

/** Formats `value` for a recording: JSON, with strings for bytes, bigints, non-finite numbers and -0. */
export function formatValue(value: unknown): string {
  return JSON.stringify(value, (_key, member: unknown) => {
    if (member instanceof Uint8Array) return `0x${Buffer.from(member).toString("hex")}`;
    const isUnrepresentable =
      typeof member === "number" && (!Number.isFinite(member) || Object.is(member, -0));
    return isUnrepresentable || typeof member === "bigint" ? inspect(member) : member;
  });
}
