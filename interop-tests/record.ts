// Rewrites recorded/ from rpcgen's code: `npm run record`.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { loadSchema } from "../idl/index.ts";
import { runCrossCheck } from "../src/cli/icsctl/wirecheck/cross-check.ts";
import { formatCrossCheck, listMismatches } from "../src/cli/icsctl/wirecheck/report.ts";
import { buildFieldsProgram, SAMPLE_RECORDING } from "./every-type/sample.ts";
import { formatValue, OWN_UNITS } from "./testing/own-units.ts";

for (const unit of OWN_UNITS) {
  const check = await runCrossCheck(unit, loadSchema(unit.files), { valuesPerType: 5 });
  if (listMismatches(check).length > 0) throw new Error(formatCrossCheck(check));
  const lines = new Set(
    check.roundTrips.map(({ type, cHex, value }) => `${type}\t${cHex}\t${formatValue(value)}\n`),
  );
  writeFileSync(unit.recording, [...lines].join(""));
}

const program = buildFieldsProgram();
try {
  const hex = execFileSync(program.path, ["write"], { encoding: "utf8" });
  writeFileSync(SAMPLE_RECORDING, hex.replace(/.{1,64}/g, "$&\n"));
} finally {
  program[Symbol.dispose]();
}
