/** The records of one ICS session, in the order in which a relay saw them: lines of `sender<TAB>channel<TAB>base64`. */
import { readFileSync, writeFileSync } from "node:fs";

export interface RecordedFrame {
  readonly sender: "dialler" | "acceptor";
  readonly channel: number;
  readonly bytes: Buffer;
}

const RECORDING = new URL("../session.tsv", import.meta.url);

export function readRecording(): RecordedFrame[] {
  const lines = readFileSync(RECORDING, "utf8").trim().split(/\r?\n/);
  return lines.map((line) => {
    const [sender, channel, base64] = line.split("\t");
    return { sender, channel: Number(channel), bytes: Buffer.from(base64, "base64") } as RecordedFrame;
  });
}

export function writeRecording(frames: readonly RecordedFrame[]): void {
  const lines = frames.map(
    ({ sender, channel, bytes }) => `${sender}\t${channel}\t${bytes.toString("base64")}\n`,
  );
  writeFileSync(RECORDING, lines.join(""));
}
