import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadSchema, parseSchema } from "../../../../idl/index.ts";
import { loadCodecs, loadModule } from "./load-module.ts";

test("a loaded module exports the schema's constants and services", async () => {
  const module = await loadModule(
    parseSchema("const N = 3; program P { version V { int F(int) = 1; } = 1; } = 9;"),
  );
  expect(module.N).toBe(3);
  expect(module).toHaveProperty("V");
});

test("a codec is looked up by its IDL type name", async () => {
  const getCodec = await loadCodecs(parseSchema("typedef int class; const xdr_class = 1;"));
  expect([...getCodec("class").encode(5)]).toEqual([0, 0, 0, 5]);
  expect(() => getCodec("klass")).toThrow("no type 'klass'");
});

test("an extern codec resolves relative to the service file", async () => {
  const directory = mkdtempSync(join(tmpdir(), "ics-extern-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const files = {
    "a.x": "struct box { answer inside; };",
    "a.svc": 'extern answer from "./answer.mjs";',
    "answer.mjs": "export const xdr_answer = { name: 'answer', write() {}, read: () => 42 };",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  const getCodec = await loadCodecs(loadSchema([join(directory, "a.x"), join(directory, "a.svc")]));
  expect(getCodec("box").decode(new Uint8Array())).toEqual({ inside: 42 });
});
