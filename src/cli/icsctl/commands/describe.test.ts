import { expect, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { ICS_NODE } from "../../../inspection/inspection.gen.ts";
import { expectRpcError, ICS_LOOPBACK, startNode, startPair } from "../../../testing/nodes.ts";
import { SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";
import { loadServices } from "../schema/load-module.ts";

const TREES = `
  union tree switch (int kind) { case 1: pair both; case 0: string leaf<>; };
  struct pair { tree left; tree right; pair *spare; };
  struct cell { hyper n; opaque id[2]; cell *next; };
  program P { version V { int PLANT(tree, cell, string) = 1; } = 1; } = 0x20000009;`;

test("a node describes its served and forwarded services, but not to ONC RPC peers", async () => {
  const { server, app, address } = await startPair({}, { listen: [ICS_LOOPBACK, "tcp://127.0.0.1:0"] });
  server.forward(SIDE_V2, "memory://elsewhere");
  server.serve({ name: "\x1b[2J", program: 7, version: 1, procedures: {} }, {});
  const { stdout } = await runIcsctl(["describe", address]);
  for (const part of [
    "int ADD(int a, int b) = 1;",
    "oneway NOTE;",
    "version SIDE_V2",
    "typedef opaque blob<>;",
  ]) {
    expect(stdout).toContain(part);
  }
  expect(stdout).toContain("// \\u001b[2J: program 7, version 1, has no description");
  const onc = server.addresses[1];
  expect((await expectRpcError(app.client(ICS_NODE, onc).DESCRIBE())).code).toBe("PROG_UNAVAIL");
  expect(await runIcsctl(["describe", onc])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("--idl"),
  });
});

test("a name limits the output to that definition and the types that it references", async () => {
  const idl = ["--idl", createTempFile("trees.x", TREES)];
  const { stdout } = await runIcsctl(["describe", "cell", ...idl]);
  expect(stdout).toBe("struct cell {\n  hyper n;\n  opaque id[2];\n  cell *next;\n};\n");
  expect((await runIcsctl(["describe", "V.PLANT", ...idl])).stdout).toMatch(
    /int PLANT\(.*struct pair.*"leaf"/s,
  );
  expect(await runIcsctl(["describe", "celll", ...idl])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("did you mean 'cell'?"),
  });
});

test("call accepts an unmodified template for recursive types", async () => {
  const node = await startNode({ listen: [ICS_LOOPBACK] });
  const [service] = await loadServices(parseSchema(TREES));
  let received: unknown[] = [];
  node.serve(service, {
    PLANT: (...args) => {
      received = args.slice(0, 3);
      return 3;
    },
  });
  const [address] = node.addresses;
  const template = await runIcsctl(["describe", address, "PLANT", "--template"]);
  expect((await runIcsctl(["call", address, "PLANT"], { input: template.stdout })).stdout).toBe("3\n");
  expect(received).toMatchObject([{ kind: 1, both: [{ left: { leaf: "" } }] }, [{ n: 0n }], ""]);
  await runIcsctl(["call", address, "PLANT"], {
    input: '{"kind":0,"leaf":"}\\" ["}[{"n":1,"id":"aB00"}]"a b\\\\"',
  });
  expect(received).toMatchObject([{ leaf: '}" [' }, [{ n: 1n }], "a b\\"]);
});

test("JavaScript keywords and globals are usable as IDL names", async () => {
  const source = `
    struct process { int __proto__; int constructor; }; typedef process eval; enum globalThis { exit = 1 };
    program import { version Object { eval then(eval await, globalThis require) = 1; } = 1; } = 1;`;
  const node = await startNode({ listen: [ICS_LOOPBACK] });
  node.serve((await loadServices(parseSchema(source)))[0], { then_: (...args) => args[0] });
  const value = '{"__proto___":1,"constructor":2}';
  const { stdout } = await runIcsctl(["call", node.addresses[0], "then", value, '"exit"']);
  expect(JSON.stringify(JSON.parse(stdout))).toBe(value);
});
