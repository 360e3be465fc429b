import { existsSync } from "node:fs";
import type { UnpluginBuildContext, UnpluginOptions } from "unplugin";

/** The part of vitest's plugin interface that is used here. Vitest is not a dependency of the package. */
interface VitestHooks {
  configureVitest(context: {
    defineCacheKeyGenerator?(generateKey: (module: { id: string }) => false | undefined): void;
  }): void;
}

/** Tells a bundler which paths a module depends on. Creating a missing one changes the module, so those count too. */
export class DependencyWatcher {
  /** The dependencies of each module. It is defined only under Vite's development server, which vitest also uses. */
  private servedModules: Map<string, ReadonlySet<string>> | undefined;

  readonly viteHooks: UnpluginOptions["vite"] & VitestHooks = {
    // The key of vitest's cache on disk covers only the text of the `.x` file, and not its dependencies.
    configureVitest: (context) =>
      context.defineCacheKeyGenerator?.(({ id }) => (id.endsWith(".x") ? false : undefined)),
    // That server resolves each watched file as an import, so it cannot watch one that is missing.
    configureServer: ({ watcher }) => {
      this.servedModules ??= new Map();
      const { servedModules } = this;
      const invalidateDependents = (path: string): void => {
        for (const [modulePath, dependencies] of servedModules)
          if (dependencies.has(path)) watcher.emit("change", modulePath);
      };
      watcher.on("add", invalidateDependents).on("unlink", invalidateDependents);
    },
  };

  /** All paths are absolute. */
  watchDependencies(
    context: UnpluginBuildContext,
    modulePath: string,
    dependencies: ReadonlySet<string>,
  ): void {
    this.servedModules?.set(modulePath, dependencies);
    const native = context.getNativeBuildContext?.();
    for (const path of dependencies) {
      if (existsSync(path)) context.addWatchFile(path);
      // webpack takes a missing file among the ordinary dependencies for one that was just removed, and rebuilds.
      else if (native?.framework === "webpack") native.loaderContext?.addMissingDependency(path);
      else if (!this.servedModules) context.addWatchFile(path);
    }
  }
}
