import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { emitModule, loadSchema, parseSchema } from "../../../idl/index.ts";
import { emitSample } from "../../../idl/samples/programs.ts";
import { loadCorpusUnits } from "../../../interop-tests/testing/corpus.ts";
import { DEBIAN_FILES, DEBIAN_UNITS } from "../../../interop-tests/testing/debian.ts";
import { describeWith } from "../../../interop-tests/testing/peers.ts";
import { runStrictTsc } from "../../../interop-tests/testing/strict-tsc.ts";
import { createProject } from "../testing/icsgen.ts";

const SIMPLE_SOURCE = "program P { version V { int F(int) = 1; } = 1; } = 0x20000001;";

const EDGE_CASE_SOURCE = `${readFileSync(new URL("../../../interop-tests/every-type/every-type.x", import.meta.url))}
enum Array { ONE = 1, TWO = 2 };
union chain switch (Array kind) { case ONE: chain again; case TWO: later end; };
union rest switch (int n) { case 0: rest again; default: stop stops[2]; };
struct later { opaque Uint8Array[3]; chain *more; };
program P {
  version node { everything then(everything console, chain api, rest class) = 1; void NOTHING(void) = 0; } = 1;
  version process { stop LIST(stop *, quadruple) = 1; rest REST(string s<0>) = 2; } = 2;
} = 0x20000001;`;

/** Generates and runs the sample server and client. Returns the names of the procedures that were called. */
async function runSamples(project, sources: string[], extension: string, scheme: string) {
  const [serverFile, clientFile] = [`app/server${extension}`, `app/client${extension}`];
  expect(project.runIcsgen("-Ss", ...sources, "-o", serverFile)).toMatchObject({ status: 0, stderr: "" });
  expect(project.runIcsgen("-Sc", ...sources, "-o", clientFile)).toMatchObject({ status: 0, stderr: "" });
  const server = project.spawnNode(serverFile, `${scheme}://127.0.0.1:0`);
  const lines: string[] = [];
  const [first] = await once(
    createInterface({ input: server.stdout }).on("line", (line) => lines.push(line)),
    "line",
  );
  const client = project.runNode(clientFile, first.replace("Serving on ", ""));
  expect(client).toMatchObject({ status: 0, stderr: "" });
  server.kill();
  expect(await once(server, "close")).toEqual([0, null]);
  const called = client.stdout.match(/^\w+/gm);
  expect(lines.slice(1).join("\n").match(/^\w+/gm)).toEqual(called);
  return called;
}

function typeCheckSamples(schemas) {
  const modules = schemas.flatMap((schema, i) => [
    [`module${i}`, emitModule(schema, { language: "ts" })],
    [`server${i}`, emitSample(schema, "server", `./module${i}.mjs`)],
    [`client${i}`, emitSample(schema, "client", `./module${i}.mjs`)],
  ]);
  return runStrictTsc(Object.fromEntries(modules));
}

test.each([
  [".ts", "ics"],
  [".mjs", "udp"],
])(
  "the %s sample client calls the sample server over %s, with every type and with reserved names",
  async (extension, scheme) => {
    const called = await runSamples(createProject({ "a.x": EDGE_CASE_SOURCE }), ["a.x"], extension, scheme);
    expect(called).toEqual(["then_", "NOTHING", "LIST", "REST"]);
  },
);

test("the samples pass strict tsc, including those for each program of the corpus", () => {
  const schemas = loadCorpusUnits().map((unit) => loadSchema(unit.files, unit));
  const served = [parseSchema(EDGE_CASE_SOURCE), ...schemas.filter((schema) => schema.programs.length > 0)];
  expect(typeCheckSamples(served)).toEqual({ status: 0, output: "" });
});

describeWith(DEBIAN_FILES, "Debian's files", () => {
  test("the NFS sample client calls the sample server", async () => {
    expect(await runSamples(createProject(), ["/usr/include/rpcsvc/nfs_prot.x"], ".js", "tcp")).toHaveLength(
      18,
    );
  });

  test("the samples for each file pass strict tsc", () => {
    const schemas = DEBIAN_UNITS.map((unit) => loadSchema(unit.files, unit));
    expect(typeCheckSamples(schemas.filter((schema) => schema.programs.length > 0))).toEqual({
      status: 0,
      output: "",
    });
  });
});

test.each([
  [{ "server.ts": "// mine" }, "server.ts", "cannot overwrite existing file 'server.ts'", 1],
  [{ "a.ts": "// mine" }, "server.ts", "would import 'a.ts', which differs", 1],
  [{}, "a.ts", "same as the generated module's path", 2],
  [{}, "server.c", "unsupported extension in output path 'server.c'", 2],
  [{ "a.x": "const N = 1;" }, "server.ts", "requires a program definition", 1],
])(
  "with existing files %j, sample path %s is rejected and no file changes",
  (others, output, message, status) => {
    const files = { "a.x": SIMPLE_SOURCE, ...others };
    const { runIcsgen, listFiles, readText } = createProject(files);
    expect(runIcsgen("-Ss", "a.x", "-o", output)).toMatchObject({
      status,
      stderr: expect.stringContaining(message),
    });
    expect(Object.fromEntries(listFiles().map((name) => [name, readText(name)]))).toEqual(files);
  },
);
