import { execFile } from "node:child_process";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { createProject } from "../../src/cli/testing/icsgen.ts";
import { loadCorpusUnits } from "../testing/corpus.ts";
import { describeWith } from "../testing/peers.ts";

const EVERY_TYPE = {
  name: "every-type.x with a program",
  files: [
    new URL("../every-type/every-type.x", import.meta.url),
    new URL("../legacy/legacy.x", import.meta.url),
  ].map((url) => fileURLToPath(url)),
  type: "by_int",
  value: '{ code: 0, reason: "caf\\u00e9" }',
  hex: "00000000" + "00000005636166c3a9000000",
  decoded: '{"code":0,"reason":"café"}',
  declarations: [
    "xdr_by_int",
    "write_by_int",
    "read_by_int",
    "make_by_int",
    "make_by_int_reason",
    "make_by_int_detail",
  ],
};

const NFS4 = loadCorpusUnits()
  .filter(({ name }) => name.includes("rfc7863"))
  .map(({ files }) => ({
    name: "NFSv4",
    files,
    type: "nfs_impl_id4",
    value:
      "{ nii_domain: Uint8Array.of(97), nii_name: new Uint8Array(), nii_date: { seconds: -2n, nseconds: 7 } }",
    hex: "0000000161000000" + "00000000" + "fffffffffffffffe00000007",
    decoded: '{"nii_domain":{"0":97},"nii_name":{},"nii_date":{"seconds":"-2","nseconds":7}}',
    declarations: [
      "xdr_nfs_impl_id4",
      "write_nfs_impl_id4",
      "read_nfs_impl_id4",
      "make_nfs_impl_id4",
      "make_nfstime4",
    ],
  }));

const CHROMIUM_FLAGS = [
  "--headless",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND",
  // Chromium does not start as root with its sandbox enabled.
  ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

describe.each([EVERY_TYPE, ...NFS4])("a bundle of one codec from $name", (unit) => {
  async function buildBundle(module: string, minify: boolean) {
    const testProject = createProject({
      "page.js": `import { xdr_${unit.type} as codec } from "./${module}";
        const bytes = codec.encode(${unit.value});
        const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
        const json = JSON.stringify(codec.decode(bytes), (_, v) => (typeof v === "bigint" ? String(v) : v));
        let errorName;
        try { codec.decode(bytes.subarray(0, 4)); } catch (error) { errorName = error.name; }
        document.body.textContent = [hex, json, errorName].join(" ");`,
      "page.html": '<!doctype html><meta charset="utf-8"><body><script src="bundle.js"></script>',
    });
    expect(testProject.runIcsgen(...unit.files, "-o", module)).toMatchObject({ status: 0 });
    const { metafile } = await build({
      absWorkingDir: testProject.getPath("."),
      entryPoints: ["page.js"],
      outfile: "bundle.js",
      bundle: true,
      platform: "browser",
      format: minify ? "iife" : "esm",
      minify,
      metafile: true,
    });
    const inputs = Object.entries(metafile.outputs["bundle.js"].inputs);
    return {
      ...testProject,
      kept: inputs.filter(([, input]) => input.bytesInOutput > 0).map(([path]) => path),
    };
  }

  test.each(["module.ts", "module.js"])(
    "contains no other code from %s, and no JSON or RPC code",
    async (module) => {
      const { readText, kept } = await buildBundle(module, false);
      // esbuild precedes each file's code with a comment that has its path, and starts each statement in column 1.
      const code = readText("bundle.js")
        .split(/^\/\/ /m)
        .filter((part) => part.startsWith(`${module}\n`));
      const statements = code
        .flatMap((part) => part.split("\n").slice(1))
        .filter((line) => /^[^\s}\]]/.test(line));
      const names = statements.map((line) => line.replace(/^(?:var|function) (\w+).*/, "$1"));
      expect(new Set(names)).toEqual(new Set(unit.declarations));
      expect(kept).toContainEqual(expect.stringMatching(/dist\/xdr\/codec\.js$/));
      expect(kept.filter((path) => /dist\/(?:src|idl|xdr\/.*json)/.test(path))).toEqual([]);
    },
  );

  describeWith({ chromium: "chromium" }, "in headless Chromium", () => {
    test("the codec encodes, decodes, and rejects truncated input", async () => {
      const { getPath } = await buildBundle("module.js", true);
      const page = pathToFileURL(getPath("page.html")).href;
      const args = [...CHROMIUM_FLAGS, `--user-data-dir=${getPath("profile")}`, "--dump-dom", page];
      const { stdout } = await promisify(execFile)("chromium", args, { timeout: 50_000 });
      expect(stdout).toContain(`<body>${unit.hex} ${unit.decoded} XdrError`);
    });
  });
});
