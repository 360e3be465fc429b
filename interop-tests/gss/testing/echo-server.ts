import { startNode } from "../../../src/testing/nodes.ts";
import { SERVICE } from "../../testing/kdc.ts";
import { ECHO_V1 } from "../echo.gen.ts";

/** Serves `echo.x` with `gss`. `runs` lists the principal of each call that reached a default handler. */
export async function startEchoServer(scheme: string, { handlers = {}, gss = {}, ...options } = {}) {
  const listen = [scheme.includes(":") ? scheme : `${scheme}://127.0.0.1:0`];
  const node = await startNode({ listen, gss: { service: SERVICE, ...gss }, ...options });
  const runs: (string | undefined)[] = [];
  const faults: string[] = [];
  const recordRun = <Result>({ principal }, result: Result) => {
    runs.push(principal);
    return result;
  };
  node.on("fault", ({ error }) => faults.push(String(error)));
  node.serve(ECHO_V1, {
    ECHO: (bytes, context) => recordRun(context, bytes),
    ADD: (a, b, context) => recordRun(context, a + b),
    WHOAMI: (context) => recordRun(context, context.principal ?? ""),
    ...handlers,
  });
  return { node, address: node.addresses[0], runs, faults };
}
