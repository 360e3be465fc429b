import type { MessagePort, Worker } from "node:worker_threads";
import { loadFs, loadOs, loadWorkerThreads } from "./builtins.ts";

/** Where a worker reports its uncaught exception to a thread that is blocked, and so receives no `error` event. */
export interface FailureChannel {
  readonly port: MessagePort;
  /** Incremented and notified after the exception is posted to `port`. */
  readonly counter: Int32Array;
}

interface WorkerOptions {
  /** The file name in stack traces. */
  readonly name: string;
  /** The properties of `workerData`. */
  readonly data?: object;
  readonly transferList?: readonly MessagePort[];
  readonly execArgv?: readonly string[];
  readonly failureChannel?: FailureChannel;
}

/** Separate from the worker's source, so that it also reports an error in compiling or loading that source. */
const BOOTSTRAP_SOURCE = `
const { source, name, failureChannel } = require("node:worker_threads").workerData;
if (failureChannel) process.on("uncaughtExceptionMonitor", (error) => {
  failureChannel.port.postMessage(error);
  Atomics.add(failureChannel.counter, 0, 1);
  Atomics.notify(failureChannel.counter, 0);
});
require("node:vm").compileFunction(source, ["require"], { filename: name })(require);`;

/** The number of file descriptors that libuv opens for an event loop on Linux. */
const EVENT_LOOP_DESCRIPTOR_COUNT = 5;

/** Removes the options that load the application's code or describe its script. They can fail in a worker. */
export function removeScriptOptions(nodeOptions: string): string {
  const pattern = /^(?:-r|--(?:require|import|(?:experimental[-_])?loader|input[-_]type))(=|$)/;
  const tokens: string[] = nodeOptions.match(/(?:"(?:\\.|[^"\\])*"|[^ "])+/g) ?? [];
  const keptTokens: string[] = [];
  for (let index = 0; index < tokens.length; index++) {
    const match = pattern.exec(tokens[index].replaceAll('"', ""));
    if (!match) keptTokens.push(tokens[index]);
    else if (match[1] === "") index++;
  }
  return keptTokens.join(" ");
}

/** Throws `EMFILE` or `ENFILE` now. Node reports them only by an `error` event, before the worker runs any code. */
function checkFreeDescriptors(): void {
  const { openSync, closeSync } = loadFs();
  using descriptors = new DisposableStack();
  try {
    for (let count = 0; count < EVENT_LOOP_DESCRIPTOR_COUNT; count++)
      descriptors.adopt(openSync(loadOs().devNull, "r"), closeSync);
  } catch (error) {
    if (/^E[MN]FILE$/.test((error as NodeJS.ErrnoException).code ?? "")) throw error;
  }
}

/**
 * Starts a worker thread that runs `source`, a CommonJS script. The package carries its workers as text, because
 * an application's bundler keeps no file beside a module.
 */
export function startWorker(source: string, options: WorkerOptions): Worker {
  const { name, data, transferList = [], execArgv = [], failureChannel } = options;
  checkFreeDescriptors();
  return new (loadWorkerThreads().Worker)(BOOTSTRAP_SOURCE, {
    eval: true,
    workerData: { ...data, source, name, failureChannel },
    transferList: failureChannel ? [...transferList, failureChannel.port] : [...transferList],
    // The process's own flags, such as --input-type, apply to the application's script.
    execArgv: [...execArgv],
    env: { ...process.env, NODE_OPTIONS: removeScriptOptions(process.env.NODE_OPTIONS ?? "") },
  });
}
