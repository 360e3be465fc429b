/** The `seq_window` that the server offers: how far a call may lag behind the highest number received. */
export const WINDOW_SIZE = 8192;

/** Detects replayed sequence numbers (RFC 2203, section 5.3.3.1). Performs no I/O. */
export class SequenceWindow {
  /** A ring of one bit for each of the `WINDOW_SIZE` numbers that end at `highestNumber`. */
  private readonly bits = new Uint8Array(WINDOW_SIZE / 8);
  private highestNumber = -1;

  /** Records `sequenceNumber`. Returns false if it was recorded before, or is below the window. */
  acceptNumber(sequenceNumber: number): boolean {
    const { bits, highestNumber } = this;
    if (sequenceNumber <= highestNumber - WINDOW_SIZE) return false;
    if (sequenceNumber - highestNumber >= WINDOW_SIZE) bits.fill(0);
    else
      for (let next = highestNumber + 1; next <= sequenceNumber; next++)
        bits[getByteIndex(next)] &= ~getMask(next);
    this.highestNumber = Math.max(highestNumber, sequenceNumber);
    if (bits[getByteIndex(sequenceNumber)] & getMask(sequenceNumber)) return false;
    bits[getByteIndex(sequenceNumber)] |= getMask(sequenceNumber);
    return true;
  }
}

function getByteIndex(sequenceNumber: number): number {
  return (sequenceNumber % WINDOW_SIZE) >>> 3;
}

function getMask(sequenceNumber: number): number {
  return 1 << (sequenceNumber & 7);
}
