import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readCapture } from "../src/cli/icsctl/capture/packets/index.ts";
import { CollectingSink, parseCapture } from "../src/cli/icsctl/capture/packets/testing/collecting-sink.ts";
import {
  createSampleCapture,
  SAMPLE_TEXTS,
} from "../src/cli/icsctl/capture/packets/testing/sample-capture.ts";
import { describeWith } from "./testing/peers.ts";

describeWith({ editcap: "tshark", mergecap: "tshark" }, "captures written by Wireshark's tools", () => {
  const directory = mkdtempDisposableSync(join(tmpdir(), "ics-editcap-"));
  afterAll(() => directory.remove());
  writeFileSync(join(directory.path, "input"), createSampleCapture().toPcap());

  /** Runs commands, the last of which writes the file `output`, and reads that. */
  async function convertCapture(...commands: string[]) {
    for (const [program, ...args] of commands.map((command) => command.split(" "))) {
      execFileSync(program, args, { cwd: directory.path });
    }
    const sink = new CollectingSink();
    await readCapture(join(directory.path, "output"), sink, sink.counters);
    return sink;
  }

  test.for([
    ["editcap -F pcapng input output"],
    ["editcap -F nsecpcap input output"],
    ["editcap -F modpcap input output"],
    ["editcap -F pcapng -a 2:comment --capture-comment text input output"],
    ["editcap -F nsecpcap input temporary", "editcap -F pcapng temporary output"],
    ["editcap -C 14 -L -T rawip input output"],
  ])("%s gives the same payloads and times", async (commands) => {
    const expected = parseCapture(readFileSync(join(directory.path, "input")));
    const { datagrams, streams, skipped } = await convertCapture(...commands);
    expect([datagrams, streams, skipped]).toEqual([expected.datagrams, expected.streams, {}]);
  });

  test("interfaces with different link types are merged into the same flows", async () => {
    const sink = await convertCapture(
      "editcap -C 14 -L -T rawip input raw 1-9",
      "editcap -r input ethernet 1-9",
      "mergecap -w output raw ethernet",
    );
    expect(sink.texts).toEqual(SAMPLE_TEXTS);
  });

  test("a deleted packet and a snap length become gaps", async () => {
    const { streams } = await convertCapture("editcap -s 60 input output 10");
    expect(streams.map(({ text }) => text)).toEqual(["firs<4>ll", "its re<3>"]);
  });
});
