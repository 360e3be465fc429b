import { stat } from "node:fs/promises";
import type { Node } from "../../../node.ts";
import { createReadError } from "../../../util/read-file.ts";
import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";
import { listSecurityFiles, loadSecurityOptions, type SecurityFlags } from "./options.ts";

/** A pipe was consumed at start-up, and opening a FIFO again would block until it has a writer. */
async function checkRegularFile(path: string): Promise<void> {
  const stats = await stat(path).catch((cause) => {
    throw createReadError(path, cause);
  });
  if (!stats.isFile()) throw new Error(`'${path}' is not a regular file`);
}

async function reloadSecurity(node: Node, flags: SecurityFlags): Promise<void> {
  const paths = [...new Set(listSecurityFiles(flags))];
  let outcome = `reloaded ${paths.join(", ")}`;
  try {
    await Promise.all(paths.map(checkRegularFile));
    const { secret, tls } = await loadSecurityOptions(flags);
    node.setSecurity({ secret, tls });
  } catch (error) {
    outcome = `cannot reload ${paths.join(", ")}, so the previous settings remain: ${getErrorMessage(error)}`;
  }
  console.error("%s", escapeControlCharacters(`icsctl: ${outcome}`));
}

/** A SIGHUP must not end a server that is still loading its modules. That server has yet to read the files. */
export function ignoreEarlySighup(flags: SecurityFlags): void {
  if (listSecurityFiles(flags).length > 0) process.on("SIGHUP", () => {});
}

/** Reloads the secret and PEM files on each SIGHUP. Without such files, SIGHUP keeps its default action. */
export function reloadSecurityOnSighup(startingNode: Promise<Node>, flags: SecurityFlags): void {
  if (listSecurityFiles(flags).length === 0) return;
  // Reloads run in sequence, so that older file contents never replace newer ones.
  let lastReload: Promise<unknown> = Promise.resolve();
  process.on("SIGHUP", () => {
    lastReload = lastReload
      .then(() => startingNode)
      .then(
        (node) => reloadSecurity(node, flags),
        // The caller reports a failure to start.
        () => {},
      );
  });
}
