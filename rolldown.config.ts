/** Bundles the JavaScript of the package, because loading each source file as a module doubles the start-up time. */
import { readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { build, type ChunkingContext, defineConfig, type Plugin } from "rolldown";
import manifest from "./package.json" with { type: "json" };

const publishedPaths = [...Object.values(manifest.exports), ...Object.values(manifest.bin)];
const publishedEntries = publishedPaths.flatMap((path) => /dist\/(.*)\.js$/.exec(path)?.[1] ?? []);

function getProjectPath(path: string): string {
  return relative(import.meta.dirname, path).replaceAll(sep, "/");
}

// The package's own generated modules import it by name.
const alias = {
  "ics-rpc/stubs": join(import.meta.dirname, "src/ics/stubs.ts"),
  "ics-rpc/xdr": join(import.meta.dirname, "xdr/index.ts"),
};

/** The licenses of the dependencies among `moduleIds`, as comments. */
function formatLicenses(moduleIds: readonly string[]): string {
  const directories = moduleIds.flatMap((id) => /.*node_modules.(@[^/\\]+.)?[^/\\]+/.exec(id)?.[0] ?? []);
  return [...new Set(directories)]
    .map(
      (directory) =>
        `/* ${getProjectPath(directory).split("node_modules/").at(-1)}\n${readFileSync(join(directory, "LICENSE"), "utf8")}*/\n`,
    )
    .join("");
}

/** Replaces `NAME.source.ts` with the text of a self-contained bundle of `NAME.ts`, for src/util/start-worker.ts. */
const embedWorkers: Plugin = {
  name: "embed-workers",
  resolveId: {
    filter: { id: /^\.\/worker\.source\.ts$/ },
    handler: () => ({ id: "#worker-source", external: true }),
  },
  load: {
    filter: { id: /\.source\.ts$/ },
    async handler(id) {
      const {
        output: [chunk],
      } = await build({
        input: id.replace(/\.source\.ts$/, ".ts"),
        platform: "node",
        resolve: { alias },
        plugins: [embedWorkers],
        write: false,
        output: {
          format: "cjs",
          strict: true,
          codeSplitting: false,
          comments: false,
          minify: { mangle: { toplevel: false } },
        },
      });
      const source = formatLicenses(chunk.moduleIds) + chunk.code;
      const code = `export function getWorkerSource() { return ${JSON.stringify(source)}; }`;
      return { code, map: { mappings: "" } };
    },
  },
};

/** These start no node, and must not load its chunks. */
const OFFLINE_MODULES = [
  "src/ics/stubs.ts",
  "src/cli/icsgen.ts",
  "src/build/compiler.ts",
  "src/cli/icsctl/schema/service-catalog.ts",
];

/** Merges the modules that `import "ics-rpc"` loads, since each file adds about 0.5 ms to start-up. */
function getStartupChunkName(id: string, context: ChunkingContext): string | undefined {
  const dependents = new Set([id]);
  for (const each of dependents)
    for (const importer of context.getModuleInfo(each)?.importers ?? []) dependents.add(importer);
  const paths = [...dependents].map(getProjectPath);
  if (!paths.includes("src/index.ts") || OFFLINE_MODULES.some((path) => paths.includes(path)))
    return undefined;
  if (paths.includes("src/cli/icsctl.ts")) return "common";
  return paths.includes("src/ics/index.ts") ? "engine" : "node";
}

export default defineConfig({
  input: {
    ...Object.fromEntries(publishedEntries.map((name) => [name, `${name}.ts`])),
    // `#worker-source` in package.json is the first of these, or the chunk "src/loaders" with the second's export.
    "src/worker-source": "src/blocking/worker.source.ts",
    "src/lazy-worker-source": "src/blocking/lazy-worker-source.ts",
    // The benchmark imports the built compiler.
    "idl/index": "idl/index.ts",
  },
  platform: "node",
  // Inlining a constant leaves a bare import of its chunk, about which an application's bundler warns.
  optimization: { inlineConst: false },
  external: Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
  resolve: { alias },
  plugins: [embedWorkers],
  output: {
    dir: "dist",
    cleanDir: true,
    sourcemap: true,
    // The declarations have the JSDoc. Annotations such as @__PURE__ stay, for the bundlers of applications.
    comments: { jsdoc: false },
    minifyInternalExports: false,
    chunkFileNames: ({ name }) => (/^xdr\/|^src\/loaders$/.test(name) ? "[name].js" : "src/[name]-[hash].js"),
    codeSplitting: {
      // Separate chunks keep Node out of `ics-rpc/xdr`, and let an application's bundler omit all JSON code.
      groups: [
        { name: "xdr/codec", test: (id) => /^xdr\/(?!json\/|index\.ts)/.test(getProjectPath(id)) },
        { name: "xdr/json", test: (id) => getProjectPath(id).startsWith("xdr/") },
        // One chunk that every program loads anyway, so that `#worker-source` adds no file to start-up.
        { name: "src/loaders", test: /[/\\](builtins|start-worker|lazy-worker-source)\.ts$/ },
        { name: getStartupChunkName, includeDependenciesRecursively: false },
      ],
    },
  },
});
