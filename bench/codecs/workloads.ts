import { join } from "node:path";
import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";

/** One value to encode and decode. Every implementation receives the same encoding as input. */
export interface Workload {
  readonly name: string;
  readonly unit: Unit;
  readonly type: string;
  readonly value: unknown;
}

export function createArray<T>(count: number, createElement: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => createElement(index));
}

/** Returns a deterministic, pseudorandom unsigned 32-bit integer. */
function hashIndex(index: number): number {
  return Math.imul(index + 1, 0x9e3779b1) >>> 0;
}

export function createBytes(length: number, seed: number): Uint8Array {
  return Uint8Array.from({ length }, (_, index) => hashIndex(seed * 64 + index) >>> 24);
}

/** Returns a 15-byte ASCII file name. */
function createFileName(index: number): string {
  return `file-${String(index).padStart(6, "0")}.txt`;
}

/** Returns 1 to 120 characters, skewed toward short strings. One string in eight is non-ASCII. */
function createMixedText(index: number): string {
  const nonAsciiTexts = ["Größenänderung für Übersicht ", "отчёт за квартал ", "会議の議事録と資料 "];
  const source = index % 8 === 7 ? nonAsciiTexts[index % 3] : "quarterly-report_final.v2 ";
  return source.repeat(12).slice(0, 1 + Math.floor((hashIndex(index) / 2 ** 32) ** 3 * 120));
}

function createAttr(index: number): unknown {
  const createStamp = (age: number): unknown => ({
    seconds: 1_700_000_000 + index - age,
    nanos: hashIndex(index + age) % 1e9,
  });
  return {
    type: 1,
    mode: 0o644,
    nlink: 1,
    uid: 1000,
    gid: 100,
    size: BigInt(123_456 + index),
    used: 131_072n,
    fsid: 0x1234_5678_9abc_def0n,
    fileid: BigInt(9_000_000 + index),
    atime: createStamp(0),
    mtime: createStamp(60),
    ctime: createStamp(3600),
  };
}

function createEntry(index: number): unknown {
  return {
    fileid: BigInt(9_000_000 + index),
    name: createFileName(index),
    attrs: createAttr(index),
    handle: createBytes(32, index),
  };
}

function createEvent(index: number): unknown {
  const arms = [
    { what: 0 },
    { what: 1, to: { x: index, y: -index } },
    { what: 2, title: createFileName(index) },
    { what: 3, size: BigInt(hashIndex(index)) },
    { what: 4, exclusive: index % 2 === 0 },
  ];
  return arms[(hashIndex(index) >>> 8) % arms.length];
}

const unit: Unit = {
  files: ["../bench.x", "shapes.x"].map((file) => join(import.meta.dirname, file)),
};

export const OWN_WORKLOADS: readonly Workload[] = [
  { name: "attr", type: "attr", value: createAttr(0) },
  { name: "listing", type: "listing", value: { entries: createArray(100, createEntry), eof: true } },
  { name: "samples", type: "samples", value: { values: createArray(10_000, Math.sin) } },
  { name: "words", type: "words", value: { items: createArray(1000, createFileName) } },
  { name: "unions", type: "events", value: createArray(200, createEvent) },
  {
    name: "linked-list",
    type: "mappings",
    value: createArray(200, (n) => ({ prog: 100_000 + n, vers: 3, port: 600 + n })),
  },
  { name: "mixed-strings", type: "words", value: { items: createArray(500, createMixedText) } },
  { name: "integers", type: "readings", value: createArray(10_000, (n) => hashIndex(n) >> (n % 24)) },
  {
    name: "small-opaques",
    type: "tokens",
    value: createArray(200, (n) => ({ verifier: createBytes(8, n), cookie: createBytes(4 + (n % 29), n) })),
  },
].map((workload) => ({ ...workload, unit }));
