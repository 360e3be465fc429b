import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadSchema } from "../../idl/index.ts";
import { buildCProgram, type CProgram } from "../../src/cli/icsctl/wirecheck/c-program.ts";
import { type everything, tide } from "./every-type.gen.ts";

/** The value that fields.c writes and expects. */
export const SAMPLE: everything = {
  whole: {
    lowest: -(2 ** 31),
    highest: 2 ** 32 - 1,
    bare: 7,
    wide: -9007199254740993n,
    widest: 2n ** 64n - 2n,
    letter: 120,
    octet: 200,
    small: -300,
    port: 65535,
    old: -5,
    old_unsigned: 4_000_000_000,
  },
  exact: {
    i8: -128,
    u8: 255,
    i16: -32768,
    u16: 40000,
    i32: -70000,
    u32: 3_000_000_000,
    i64: -(2n ** 63n),
    u64: 0x0102030405060708n,
  },
  real: {
    single: -1.5,
    twice: 0.1,
    negative_zero: -0,
    endless: Number.POSITIVE_INFINITY,
    fourfold: Uint8Array.of(0x3f, 0xff, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1),
  },
  runs: {
    fixed_bytes: Uint8Array.of(1, 2, 3, 4, 5),
    counted_bytes: Uint8Array.of(0xff, 0, 0x7f),
    no_bytes: Uint8Array.of(),
    full: "twelve bytes",
    accented: "Größe 日本 😀",
    latin1: "caf\udce9",
    initials: [65, 66],
    grid: [
      [1, 2],
      [3, -4],
    ],
    ticks: [-1n, 2n ** 32n],
    captions: ["", "abc"],
  },
  borrowed: {
    cookie: Uint8Array.of(10, 11),
    key: Uint8Array.of(1, 2, 3, 4, 5, 6, 7, 8),
    address: { maxlen: 16, buf: Uint8Array.of(7, 8, 9) },
  },
  yes: true,
  now: tide.EBB,
  currents: [{ state: tide.FLOOD, knots: 2.25 }, { state: tide.SLACK }],
  outcomes: [{ code: -1 }, { code: 0, reason: "why" }, { code: 9, detail: 10n }],
  area: { mask: 0xffffffff, corners: [11, 12] },
  forecast: { known: true, trend: tide.FLOOD },
  present: 0,
  absent: null,
  route: [{ minute: 15 }, { minute: 45 }],
  no_route: [],
  tree: {
    weight: 1,
    left: null,
    right: { weight: 2, left: { weight: 3, left: null, right: null }, right: null },
  },
};

/** The file with the recorded output of `fields.c`. */
export const SAMPLE_RECORDING = new URL("../recorded/every-type-sample.hex", import.meta.url);

export function buildFieldsProgram(): CProgram {
  const files = [join(import.meta.dirname, "every-type.x")];
  const main = readFileSync(new URL("fields.c", import.meta.url), "utf8");
  return buildCProgram({ files }, loadSchema(files), { main });
}
