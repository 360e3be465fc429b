/** The result size that is assumed for a procedure that has not returned one yet. */
const INITIAL_BYTES = 2 * 1024 * 1024;
/** The number of `decayEstimate` calls that are ignored after each result. */
const MEASURED_DECAY_DELAY = 5;

/** The estimated result size of one procedure at one priority. Keeps `total.expectedReplyBytes` up to date. */
export class ReplyEstimate {
  bytes = INITIAL_BYTES;
  /** The number of started calls that have no reply yet. */
  pendingCount = 0;
  /** False until the procedure has returned a result. */
  isMeasured = false;
  /** True while the estimate is in `NodeUsage.decayingEstimates`. */
  isDecaying = false;
  private decayDelay = 0;
  private readonly total: { expectedReplyBytes: number };

  constructor(total: { expectedReplyBytes: number }) {
    this.total = total;
  }

  addPending(count: 1 | -1): void {
    this.pendingCount += count;
    this.total.expectedReplyBytes += count * this.bytes;
  }

  /** Raises the estimate to `resultBytes`, or lowers it by one eighth of the difference. */
  recordResult(resultBytes: number): void {
    const excessBytes = this.isMeasured ? Math.max(0, this.bytes - resultBytes) : 0;
    this.isMeasured = true;
    this.decayDelay = MEASURED_DECAY_DELAY;
    this.setEstimatedBytes(resultBytes + (excessBytes >>> 3) * 7);
  }

  /** Divides the estimate by four. Called periodically while its pending calls block other calls. */
  decayEstimate(): void {
    if (this.decayDelay > 0) this.decayDelay--;
    else this.setEstimatedBytes(this.bytes >>> 2);
  }

  private setEstimatedBytes(bytes: number): void {
    this.total.expectedReplyBytes += this.pendingCount * (bytes - this.bytes);
    this.bytes = bytes;
  }
}
