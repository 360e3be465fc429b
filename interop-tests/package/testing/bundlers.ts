/**
 * Runs a bundler in the working directory, an application that has installed the package.
 * Usage: bundlers.ts BUNDLER ENTRY OUTPUT_DIRECTORY es|cjs [watch]. Prints a JSON line for each build.
 */
import { resolve } from "node:path";
import icsRpc from "ics-rpc/plugin";

const [bundler, entry, outputDirectory, format, watchFlag] = process.argv.slice(2);
const input = resolve(entry);
const dir = resolve(outputDirectory);
const isWatching = watchFlag === "watch";
const extension = format === "es" ? "mjs" : "cjs";
const output = { dir, format, entryFileNames: `main.${extension}`, chunkFileNames: `[hash].${extension}` };
const options = { defines: ["FROM_OPTION=7"], includeDirs: ["include"] };

let warnings = [];
const recordWarning = (warning) => warnings.push(warning.message ?? warning.text);

function printResult(error?) {
  console.log(JSON.stringify({ error: error && (error.message ?? error.text), warnings }));
  warnings = [];
}

function printWatcherResults(watcher) {
  watcher.on("event", (event) => {
    if (event.code === "BUNDLE_END" || event.code === "ERROR") printResult(event.error);
  });
}

const BUILDERS = {
  async esbuild() {
    const { context } = await import("esbuild");
    const printOnEnd = (result) => {
      result.warnings.forEach(recordWarning);
      printResult(result.errors[0]);
    };
    const builder = await context({
      entryPoints: { main: input },
      outdir: dir,
      outExtension: { ".js": `.${extension}` },
      format: format === "es" ? "esm" : "cjs",
      bundle: true,
      minify: true,
      platform: "node",
      logLevel: "silent",
      plugins: [icsRpc.esbuild(options), { name: "print", setup: (build) => build.onEnd(printOnEnd) }],
    });
    if (isWatching) return builder.watch();
    await builder.rebuild().finally(builder.dispose);
  },

  async rollup() {
    const { rollup, watch } = await import("rollup");
    const { nodeResolve } = await import("@rollup/plugin-node-resolve");
    const { default: commonjs } = await import("@rollup/plugin-commonjs");
    const plugins = [icsRpc.rollup(options), nodeResolve(), commonjs()];
    const config = { input, output, plugins, onwarn: recordWarning };
    if (isWatching) return printWatcherResults(watch(config));
    await (await rollup(config)).write(output);
    printResult();
  },

  async vite() {
    const { build } = await import("vite");
    const result = await build({
      configFile: false,
      logLevel: "silent",
      plugins: [icsRpc.vite(options)],
      ssr: { noExternal: true },
      build: {
        ssr: input,
        outDir: dir,
        watch: isWatching ? {} : null,
        rolldownOptions: { output, onwarn: recordWarning },
      },
    });
    if (isWatching) printWatcherResults(result);
    else printResult();
  },

  async webpack() {
    const { default: webpack } = await import("webpack");
    const config = {
      mode: "production",
      target: "node",
      entry: input,
      watch: isWatching,
      optimization: { minimize: false },
      experiments: { outputModule: format === "es" },
      output: { path: dir, filename: `main.${extension}`, module: format === "es" },
      plugins: [icsRpc.webpack(options)],
    };
    webpack(config, (error, stats) => {
      stats?.compilation.warnings.forEach(recordWarning);
      printResult(error ?? stats.compilation.errors[0]);
    });
  },
};

await BUILDERS[bundler]();
