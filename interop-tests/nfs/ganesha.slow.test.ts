import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Namespace } from "../testing/namespace.ts";
import {
  createTempDirectory,
  describeWithCorpus,
  GANESHA,
  mountExport,
  startGanesha,
} from "./testing/processes.ts";
import { computeSha256 } from "./testing/sha256.ts";

async function mountGanesha(directory) {
  const host = await Namespace.create();
  await startGanesha(host, directory);
  return mountExport(host, "tcp", directory);
}

describeWithCorpus(GANESHA, "our client against nfs-ganesha", () => {
  test("lists 5,000 files, and reads one whose name is not valid UTF-8", async () => {
    const names = Array.from({ length: 4999 }, (_, index) => `café-${index}`);
    const directory = createTempDirectory(Object.fromEntries(names.map((name) => [name, ""])));
    writeFileSync(Buffer.concat([Buffer.from(`${directory}/`), Buffer.from("café", "latin1")]), "Latin-1");
    const runCommand = await mountGanesha(directory);

    const listed = await runCommand("listFiles");

    expect(listed.toSorted()).toEqual([...names, "caf\udce9"].sort());
    const latin1 = listed.find((name) => !name.isWellFormed());
    expect(await runCommand("readFile", latin1)).toBe(computeSha256("Latin-1"));
  });

  test("writes 20 MB, and reads them back unchanged", async () => {
    const content = randomBytes(20_000_001);
    const directory = createTempDirectory({ source: content });
    const runCommand = await mountGanesha(directory);

    expect(await runCommand("writeFile", "copy", `${directory}/source`)).toBe(content.length);

    expect(computeSha256(readFileSync(`${directory}/copy`))).toBe(computeSha256(content));
    expect(await runCommand("readFile", "copy")).toBe(computeSha256(content));
  });
});
