import { spawn } from "node:child_process";
import {
  cpSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { CALC_V1 } from "../../examples/calc/calc.gen.ts";
import { startNode } from "../../src/testing/nodes.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { ETCD, startEtcd } from "../testing/etcd.ts";
import { KDC, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { installPackage, readPage, root, runProgram, writeExampleFiles } from "./testing/install.ts";

const BUNDLERS = ["esbuild", "rollup", "vite", "webpack"];
const BUNDLES = BUNDLERS.flatMap((bundler) => ["es", "cjs"].map((format) => [bundler, format]));

const directory = mkdtempSync(join(tmpdir(), "ics-bundlers-"));
const app = join(directory, "app");
const runNode = (...args: string[]) => runProgram(app, process.execPath, ...args);
const runTool = (name: string, ...args: string[]) =>
  runProgram(app, join(root, "node_modules/.bin", name), ...args);

function writeAppFile(name: string, text: string) {
  mkdirSync(dirname(join(app, name)), { recursive: true });
  writeFileSync(join(app, name), text);
}

beforeAll(async () => {
  await installPackage(directory);
  for (const name of ["unplugin", "vitest", "@rollup", "@types", ...BUNDLERS])
    symlinkSync(join(root, "node_modules", name), join(app, "node_modules", name));
  for (const name of ["calc.x", "calc.svc"]) cpSync(join(root, "examples/calc", name), join(app, name));
  for (const name of ["bundlers.ts", "bundled-client.js"])
    cpSync(join(import.meta.dirname, "testing", name), join(app, name));
  writeExampleFiles(app, readPage("docs/build-tools.md"));
});
afterAll(() => rmSync(directory, { recursive: true }));

describe("the example of docs/build-tools.md", () => {
  const buildWithWebpack = `import webpack from "webpack"; import config from "./webpack.config.js";
    webpack(config, (error, stats) => { if (error || stats.hasErrors()) throw error ?? new Error(stats.toString()); });`;

  test.each([
    ["Vite", () => runTool("vite", "build"), "main.js"],
    ["esbuild", () => runNode("esbuild.js"), "main.js"],
    ["Rollup", () => runTool("rollup", "--config"), "main.js"],
    ["webpack", () => runNode("--input-type=module", "--eval", buildWithWebpack), "main.cjs"],
  ])("is built by %s, without the compiler or an unused worker", async (_name, runBuild, file) => {
    for (const name of ["dist", "calc.d.x.ts"]) rmSync(join(app, name), { recursive: true, force: true });
    await runBuild();
    expect(await runNode(join("dist", file))).toBe("5\n");
    const code = globSync(join(app, "dist/**/*js"))
      .map((path) => readFileSync(path, "utf8"))
      .join();
    expect(code).toContain("CALC_V1");
    expect(code.match(/RPC_HDR|blocking client .* is closed/)?.[0]).toBeUndefined();
    expect(readFileSync(join(app, "calc.d.x.ts"), "utf8")).toContain("CALC_V1");
  });

  test("has types that accept it and reject a wrong argument", async () => {
    await runNode("esbuild.js");
    const compilerOptions = {
      strict: true,
      noEmit: true,
      module: "nodenext",
      allowArbitraryExtensions: true,
    };
    writeAppFile("wrong.ts", readFileSync(join(app, "main.ts"), "utf8").replace("ADD(2, 3)", 'ADD(2, "3")'));
    writeAppFile("tsconfig.json", JSON.stringify({ compilerOptions, files: ["main.ts", "wrong.ts"] }));
    onTestFinished(() => rmSync(join(app, "tsconfig.json")));
    const { message } = await runTool("tsc").catch((error) => error);
    expect(message.match(/^\S+(?=\(\d+,\d+\): error)|TS\d+/gm)).toEqual(["wrong.ts", "TS2345"]);
  });

  test("runs in vitest, with its .svc file", async () => {
    writeAppFile(
      "calc.test.js",
      `import { expect, test } from "vitest"; import { createNode } from "ics-rpc"; import { CALC_V1 } from "./calc.x";
      test("adds", async () => {
        await using node = await createNode({ listen: ["tcp://127.0.0.1:0"] });
        node.serve(CALC_V1, { ADD: (a, b) => a + b });
        expect(await node.client(CALC_V1, node.addresses[0]).ADD(2, 3)).toBe(5);
        expect(CALC_V1.procedures.LOG.oneway).toBe(true);
      });`,
    );
    await runTool("vitest", "run", "calc.test.js", "--reporter=json", "--outputFile=report.json");
    expect(JSON.parse(readFileSync(join(app, "report.json"), "utf8"))).toMatchObject({
      numPassedTests: 1,
      success: true,
    });
  });
});

test("Vite's development server serves a .x file to a browser, and again after an include changes or a .svc file is created", async () => {
  writeAppFile("dev/page.x", '#include "part.x"\n');
  writeAppFile("dev/part.x", "const PART = 1; program P { version V { void F(void) = 1; } = 1; } = 9;");
  const script = `
    import { readFileSync, rmSync, writeFileSync } from "node:fs"; import { setTimeout } from "node:timers/promises";
    import icsRpc from "ics-rpc/plugin"; import { createServer } from "vite";
    const server = await createServer({ root: "dev", plugins: [icsRpc.vite()], server: { middlewareMode: true, ws: false } });
    const hasText = async (text) => (await server.transformRequest("/page.x")).code.includes(text);
    for (const [path, source, expected] of [
      ["dev/page.svc", "service P { oneway F; }", "oneway: true"],
      ["dev/part.x", readFileSync("dev/part.x", "utf8").replace("PART = 1", "PART = 2"), "PART = 2"],
    ]) {
      console.log(await hasText(expected));
      for (let count = 0; count < 100 && !(await hasText(expected)); count++) {
        // Repeated, because a write during the watcher's initial scan causes no event.
        if (path.endsWith(".svc")) rmSync(path, { force: true });
        await setTimeout(200);
        writeFileSync(path, source);
        await setTimeout(100);
      }
      console.log(await hasText(expected));
    }
    await server.close();`;
  expect(await runNode("--input-type=module", "--eval", script)).toBe("false\ntrue\nfalse\ntrue\n");
});

test("vitest uses a changed include, in watch mode and in the next run", async () => {
  writeAppFile("rerun/api.x", '#include "part.x"\n');
  writeAppFile("rerun/part.x", "const PART = 1;");
  writeAppFile(
    "rerun/api.test.js",
    'import { test } from "vitest"; import { PART } from "./api.x"; test("prints", () => console.log("PART=" + PART));',
  );
  const args = [join(root, "node_modules/vitest/vitest.mjs"), "--watch", "--reporter=default", "rerun/"];
  const watcher = spawn(process.execPath, args, { cwd: app, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void watcher.kill());
  let output = "";
  watcher.stdout.on("data", (chunk) => (output += chunk));
  await vi.waitFor(() => expect(output).toMatch(/PART=1.*Waiting for file changes/s), 15_000);
  writeAppFile("rerun/part.x", "const PART = 2;");
  await vi.waitFor(() => expect(output).toContain("PART=2"), 15_000);
  watcher.kill();
  writeAppFile("rerun/part.x", "const PART = 3;");
  expect(await runTool("vitest", "run", "--reporter=default", "rerun/")).toContain("PART=3");
});

test.each(BUNDLERS)(
  "%s rebuilds when an include or the .svc file changes, and reports an error's line",
  async (bundler) => {
    const [include, base] = [`include/${bundler}.x`, `watch-${bundler}`];
    writeAppFile(include, "const INCLUDED = 1;\n");
    writeAppFile(
      `${base}/api.x`,
      `#include <${bundler}.x>\nconst SUM = INCLUDED + FROM_OPTION;\nprogram P { version V { void F(void) = 1; } = 1; } = 9;`,
    );
    writeAppFile(
      `${base}/main.js`,
      'import { SUM, V } from "./api.x"; console.log([SUM, !!V.procedures.F.oneway].join());',
    );
    const args = ["bundlers.ts", bundler, `${base}/main.js`, `${base}-output`, "es", "watch"];
    const watcher = spawn(process.execPath, args, { cwd: app, stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void watcher.kill());
    let lastBuild: { error?: string };
    createInterface(watcher.stdout).on("line", (line) => (lastBuild = JSON.parse(line)));
    const waitForOutput = (expected: string) =>
      vi.waitFor(async () => {
        expect(lastBuild).toEqual({ warnings: [] });
        expect(await runNode(`${base}-output/main.mjs`)).toBe(`${expected}\n`);
      }, 15_000);

    await waitForOutput("8,false");
    writeAppFile(include, "const INCLUDED = 20;\n");
    await waitForOutput("27,false");
    writeAppFile(`${base}/api.svc`, "service P { oneway F; }");
    // Rolldown does not watch a missing file.
    if (bundler === "vite") writeAppFile(include, "const INCLUDED = 20;\n\n");
    await waitForOutput("27,true");
    writeAppFile(include, "const INCLUDED = 1;\nstruct s { nothing a; };\n");
    await vi.waitFor(
      () => expect(lastBuild.error).toContain(`${include}:2:12: error: unknown type 'nothing'`),
      15_000,
    );
    writeAppFile(include, "const INCLUDED = 300;\n");
    await waitForOutput("307,true");
  },
);

describe("a bundle that has no node_modules", () => {
  const getBundleDirectory = (bundler: string, format: string) => join(directory, `${bundler}-${format}`);

  async function startServer(options) {
    const server = await startNode(options);
    server.serve(CALC_V1, { ADD: (a, b) => a + b });
    return server.addresses;
  }

  async function expectSums(targets: object[]) {
    for (const [bundler, format] of BUNDLES) {
      const file = format === "es" ? "main.mjs" : "main.cjs";
      const output = await runProgram(
        getBundleDirectory(bundler, format),
        process.execPath,
        file,
        JSON.stringify(targets),
      );
      expect(JSON.parse(output), `${bundler}, ${format}`).toEqual(targets.map(() => [5, 9]));
    }
  }

  beforeAll(async () => {
    for (const [bundler, format] of BUNDLES) {
      const outputDirectory = getBundleDirectory(bundler, format);
      const result = await runNode("bundlers.ts", bundler, "bundled-client.js", outputDirectory, format);
      expect(JSON.parse(result), `${bundler}, ${format}`).toEqual({ warnings: [] });
      for (const name of ["worker.js", "gss-worker.js"])
        writeFileSync(
          join(outputDirectory, name),
          'throw new Error("the worker of the application was started");',
        );
    }
  });

  test("makes asynchronous and blocking calls on each transport", async () => {
    const tls = createCredentials();
    const listen = ["tcp", "udp", "tls", "ics"].map((scheme) => `${scheme}://127.0.0.1:0`);
    const addresses = await startServer({ listen, tls });
    await expectSums(addresses.map((target) => ({ target, tls })));
  });

  describeWith(KDC, "with Kerberos", () => {
    test("makes asynchronous and blocking calls", async () => {
      onTestFinished((await startKdc()).stop);
      const [target] = await startServer({ listen: ["tcp://127.0.0.1:0"], gss: { service: SERVICE } });
      await expectSums([{ target, auth: { gss: { service: SERVICE } } }]);
    });
  });

  describeWith(ETCD, "with etcd", () => {
    test("finds a member", async () => {
      const server = await startEtcd();
      onTestFinished(server.remove);
      const etcd = { endpoints: [server.url] };
      await startServer({ id: 1, listen: ["ics://127.0.0.1:0"], etcd });
      await expectSums([{ target: 1, etcd }]);
    });
  });
});
