import { expect, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { loadProcedureTable } from "../recording/procedure-table.ts";
import { formatDifference } from "./difference.ts";
import { ReplyComparer } from "./reply-comparer.ts";

const schema = parseSchema(`
typedef opaque handle<64>; typedef handle directory; typedef unsigned seconds; typedef int unused;
struct entry { string name<>; seconds time; handle *file; entry *next; };
union listing switch (int error) { case 0: entry *entries; default: void; };
struct request { directory parents<>; opaque data<>; };
program P { version V { listing LIST(request) = 1; } = 1; } = 9;`);
const table = await loadProcedureTable(schema);
const info = table.resolveName("LIST");

function createListing(...entries) {
  return { error: 0, entries: entries.map((entry) => ({ name: "a", time: 1, file: null, ...entry })) };
}

function createComparer(flags = {}) {
  const comparer = new ReplyComparer(schema, table, flags);
  const createReply = (json) => ({
    status: "SUCCESS",
    result: json instanceof Uint8Array ? json : info.resultFromJson(json),
  });
  return {
    compareResults: (expected, actual) =>
      comparer.compareReplies(info, createReply(expected), createReply(actual)).items.map(formatDifference),
    mapRequest: (request) => info.argsToJson(comparer.mapArguments(info, info.argsFromJson([request])))[0],
  };
}

test.each([
  [createListing({ time: 2 }), "result.entries[0].time: expected 1, actual 2"],
  [createListing({ file: "01" }), 'result.entries[0].file: expected null, actual "01"'],
  [createListing(), "result.entries: expected 1 element, actual 0 elements ([0] is missing"],
  [{ error: 2 }, "result.error: expected 0, actual 2"],
  [new Uint8Array(2), 'actual invalid XDR "0000"'],
  [
    Buffer.concat([info.resultFromJson(createListing({})), new Uint8Array(4)]),
    'trailing bytes: expected "", actual "00000000"',
  ],
])("difference %#", (actual, text) => {
  expect(createComparer().compareResults(createListing({}), actual)).toEqual([expect.stringContaining(text)]);
});

test.each([
  "seconds",
  "entry.time",
  "listing.entries[*].time",
  "result.entries[].time",
  "result.entries[1].time",
  "LIST.entries[*].time",
  "V.LIST.result.entries[*].time",
])("--ignore %s ignores nothing else", (path) => {
  expect(
    createComparer({ ignore: [path] }).compareResults(
      createListing({}, {}),
      createListing({}, { name: "b", time: 2 }),
    ),
  ).toEqual(['result.entries[1].name: expected "a", actual "b"']);
});

test("an ignored index does not match another", () => {
  const { compareResults } = createComparer({ ignore: ["result.entries[1].time"] });
  expect(compareResults(createListing({}), createListing({ time: 2 }))).toHaveLength(1);
});

test.each([
  [{ ignore: ["secnds"] }, "did you mean 'seconds'?"],
  [{ ignore: ["time"] }, "did you mean 'entry.time'?"],
  [{ ignore: ["entry.tiem"] }, "did you mean 'time'?"],
  [{ ignore: ["result.entries.time"] }, "did you mean '[*].time'?"],
  [{ ignore: ["V.LIZT.error"] }, "did you mean 'V.LIST'?"],
  [{ ignore: ["result.error[*]"] }, "not an array"],
  [{ ignore: ["a..b"] }, "expected a type name"],
  [{ map: ["handel"] }, "did you mean 'handle'?"],
  [{ map: ["unused"] }, "not part of any procedure's result"],
])("%j is a usage error", (flags, message) => {
  expect(() => createComparer(flags)).toThrow(message);
});

test.each([[[]], [["result.entries"]]])(
  "--map learns nested values of another length, with --ignore %j",
  (ignore) => {
    const { compareResults, mapRequest } = createComparer({ map: ["handle"], ignore });
    const recorded = createListing({ file: "01" }, { file: "02" });
    expect(compareResults(recorded, createListing({ file: "02" }, { file: "aabbccddee" }))).toEqual([]);
    expect(mapRequest({ parents: ["01", "02", "03"], data: "01" })).toEqual({
      parents: ["02", "aabbccddee", "03"],
      data: "01",
    });
  },
);

test.each([
  ["one recorded value with two live values", "01", "bb"],
  ["two recorded values with one live value", "02", "aa"],
  ["a mapped value that later equals the recorded one", "01", "01"],
])("%s is a difference", (_, recorded, live) => {
  const { compareResults } = createComparer({ map: ["handle"] });
  compareResults(createListing({ file: "01" }), createListing({ file: "aa" }));
  expect(compareResults(createListing({ file: recorded }), createListing({ file: live }))).toEqual([
    expect.stringMatching(/^result.entries\[0\].file: .*inconsistent handle/),
  ]);
});

test("a pair from an ignored value never replaces a compared pair", () => {
  const { compareResults, mapRequest } = createComparer({ map: ["handle"], ignore: ["result.entries[1]"] });
  const recorded = createListing({ file: "01" }, { file: "01" });
  expect(compareResults(recorded, createListing({ file: "aa" }, { file: "bb" }))).toEqual([]);
  expect(mapRequest({ parents: ["01"], data: "" }).parents).toEqual(["aa"]);
});
