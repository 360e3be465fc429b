import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs `script` in a child process, because a blocking call would stall the test's server. */
export async function runScript(address: string, script: string) {
  const source = `
    import { connectSync } from "ics-rpc";
    import { PROBE_V1 } from "./src/testing/probe.gen.ts";
    const address = ${JSON.stringify(address)};
    const printJson = (...values) => console.log(JSON.stringify(values));
    const catchError = (action) => { try { action(); } catch (error) { return { ...error, message: error.message }; } };
    ${script}`;
  const args = ["--input-type=module", "--eval", source];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd: new URL("../../..", import.meta.url),
  });
  return stdout && JSON.parse(stdout);
}
