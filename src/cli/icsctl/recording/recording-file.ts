import { closeSync, constants, createWriteStream, fstatSync, ftruncateSync, open, unlinkSync } from "node:fs";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { promisify } from "node:util";
import { getSystemErrorMessage } from "../../../util/read-file.ts";

export interface RecordingFileLimits {
  /** The size of the lines that may wait for the disk. */
  readonly maxUnwrittenBytes: number;
  /** How long `close` waits for them. */
  readonly closeTimeoutMs: number;
}

const DEFAULT_LIMITS: RecordingFileLimits = { maxUnwrittenBytes: 256 * 2 ** 20, closeTimeoutMs: 30_000 };
const BATCH_BYTES = 256 * 1024;
const FLUSH_DELAY_MS = 20;
const LINE_FEED = 0x0a;

const openFile = promisify(open);

/** Creates `path`, or opens it if it is a pipe or a character device, which has no content to overwrite. */
async function openOutput(path: string): Promise<number> {
  try {
    return await openFile(path, "wx", 0o600);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "EEXIST")
      throw new Error(`cannot create '${path}': ${getSystemErrorMessage(cause)}`, { cause });
  }
  const fd = await openFile(path, constants.O_WRONLY).catch(() => undefined);
  if (fd !== undefined) {
    const stats = fstatSync(fd);
    if (stats.isFIFO() || stats.isCharacterDevice()) return fd;
    closeSync(fd);
  }
  throw new Error(`cannot create '${path}': it already exists, and --record never overwrites a file`);
}

/** Writes lines in the background. It never blocks or throws: a line that cannot be written is counted. */
export class RecordingFile {
  private readonly path: string;
  private readonly fd: number;
  private readonly isRegularFile: boolean;
  private readonly stream: Writable;
  private readonly reportProblem: (message: string) => void;
  private readonly limits: RecordingFileLimits;
  private batch = Buffer.allocUnsafeSlow(BATCH_BYTES);
  /** The bytes of `batch` from `batchStart` to `batchEnd` have not been passed to `stream`. */
  private batchStart = 0;
  private batchEnd = 0;
  private batchLineCount = 0;
  private flushTimer: NodeJS.Timeout | undefined;
  private lastWrite = Promise.resolve();
  private callCount = 0;
  private writtenCallCount = 0;
  private writtenBytes = 0;
  private hasFailed = false;
  private hasReportedDrop = false;

  static async open(
    path: string,
    reportProblem: (message: string) => void,
    limits = DEFAULT_LIMITS,
  ): Promise<RecordingFile> {
    return new RecordingFile(path, await openOutput(path), reportProblem, limits);
  }

  private constructor(
    path: string,
    fd: number,
    reportProblem: (message: string) => void,
    limits: RecordingFileLimits,
  ) {
    const stats = fstatSync(fd);
    this.path = path;
    this.fd = fd;
    this.isRegularFile = stats.isFile();
    this.reportProblem = reportProblem;
    this.limits = limits;
    // A file stream would block a thread on a full pipe, and the process could then not exit.
    this.stream = stats.isFIFO()
      ? new Socket({ fd, readable: false })
      : createWriteStream(path, { fd, autoClose: false });
    this.stream.on("error", (error) => this.handleWriteError(error));
  }

  /** Appends the line that `formatLine` returns, or drops it without formatting it. */
  appendLine(formatLine: () => string): void {
    const { maxUnwrittenBytes } = this.limits;
    if (this.hasFailed || this.stream.writableLength >= maxUnwrittenBytes) {
      this.dropCall(`the output is too slow: ${maxUnwrittenBytes} bytes are unwritten`);
      return;
    }
    const line = formatLine();
    this.callCount++;
    const freeBytes = this.batch.length - this.batchEnd;
    if (3 * line.length >= freeBytes && Buffer.byteLength(line) >= freeBytes) {
      this.flushBatch();
      this.batch = Buffer.allocUnsafeSlow(Math.max(BATCH_BYTES, Buffer.byteLength(line) + 1));
      this.batchStart = this.batchEnd = 0;
    }
    this.batchEnd += this.batch.write(line, this.batchEnd);
    this.batch[this.batchEnd++] = LINE_FEED;
    this.batchLineCount++;
    this.flushTimer ??= setTimeout(() => this.flushBatch(), FLUSH_DELAY_MS);
  }

  /** Counts a call that is not recorded. Only the first `reason` is reported. */
  dropCall(reason: string): void {
    this.callCount++;
    if (this.hasReportedDrop || this.hasFailed) return;
    this.hasReportedDrop = true;
    this.reportProblem(`calls are being dropped from '${this.path}': ${reason}`);
  }

  /** Flushes the file, reports the number of dropped calls if there are any, and returns that number. */
  async close({ shouldRemoveIfEmpty = false } = {}): Promise<number> {
    this.flushBatch();
    const { closeTimeoutMs } = this.limits;
    const { promise: timeout, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(() => {
      this.reportProblem(`cannot write '${this.path}': timed out after ${closeTimeoutMs} ms`);
      this.hasFailed = true;
      resolve();
    }, closeTimeoutMs);
    await Promise.race([this.lastWrite, timeout]);
    clearTimeout(timer);
    this.stream.destroy();
    if (shouldRemoveIfEmpty && this.isRegularFile && this.callCount === 0) unlinkSync(this.path);
    const droppedCount = this.callCount - this.writtenCallCount;
    if (droppedCount > 0)
      this.reportProblem(
        `'${this.path}' is incomplete: ${droppedCount} of ${this.callCount} calls were dropped`,
      );
    return droppedCount;
  }

  private flushBatch(): void {
    clearTimeout(this.flushTimer);
    const bytes = this.batch.subarray(this.batchStart, this.batchEnd);
    const lineCount = this.batchLineCount;
    this.flushTimer = undefined;
    this.batchStart = this.batchEnd;
    this.batchLineCount = 0;
    if (lineCount === 0 || this.hasFailed) return;
    this.lastWrite = new Promise((resolve) => {
      this.stream.write(bytes, (error) => {
        if (error) this.handleWriteError(error);
        else {
          this.writtenCallCount += lineCount;
          this.writtenBytes += bytes.length;
        }
        resolve();
      });
    });
  }

  private handleWriteError(error: Error): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    this.reportProblem(
      `cannot write '${this.path}': ${getSystemErrorMessage(error)}; recording has stopped, and calls are still served`,
    );
    try {
      if (this.isRegularFile) ftruncateSync(this.fd, this.writtenBytes);
    } catch (cause) {
      this.reportProblem(`the last line of '${this.path}' may be partial: ${getSystemErrorMessage(cause)}`);
    }
  }
}
