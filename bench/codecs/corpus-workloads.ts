import { loadCorpusUnits } from "../../interop-tests/testing/corpus.ts";
import { createArray, createBytes, type Workload } from "./workloads.ts";

function createNfs3Attributes(index: number): unknown {
  const time = { seconds: 1_700_000_000 + index, nseconds: 250_000_000 };
  const attributes = {
    type: 1,
    mode: 0o644,
    nlink: 1,
    uid: 1000,
    gid: 100,
    size: BigInt(5000 * index),
    used: BigInt(8192 * index),
    rdev: { specdata1: 0, specdata2: 0 },
    fsid: 0x1234_5678_9abc_def0n,
    fileid: BigInt(9_000_000 + index),
    atime: time,
    mtime: time,
    ctime: time,
  };
  return { attributes_follow: true, attributes };
}

/** A directory of 50 files, each with its attributes and handle. */
function createReaddirplusReply(): unknown {
  const entries = createArray(50, (index) => ({
    fileid: BigInt(9_000_000 + index),
    name: `${"photograph-of-the-day".slice(0, 3 + (index % 19))}${index}.jpg`,
    cookie: BigInt(index + 1) << 40n,
    name_attributes: createNfs3Attributes(index),
    name_handle: { handle_follows: true, handle: { data: createBytes(28, index) } },
  }));
  const resok = {
    dir_attributes: createNfs3Attributes(0),
    cookieverf: createBytes(8, 0),
    reply: { entries, eof: true },
  };
  return { status: 0, resok };
}

/** SEQUENCE, PUTFH, LOOKUP, GETFH, GETATTR and READ. */
function createCompoundCall(): unknown {
  const opsequence = {
    sa_sessionid: createBytes(16, 1),
    sa_sequenceid: 77,
    sa_slotid: 0,
    sa_highest_slotid: 3,
    sa_cachethis: false,
  };
  const argarray = [
    { argop: 53, opsequence },
    { argop: 22, opputfh: { object: createBytes(28, 2) } },
    { argop: 15, oplookup: { objname: new TextEncoder().encode("report-final.txt") } },
    { argop: 10 },
    { argop: 9, opgetattr: { attr_request: [0x0010_011a, 0x00b0_a23a] } },
    {
      argop: 25,
      opread: { stateid: { seqid: 1, other: createBytes(12, 3) }, offset: 1_048_576n, count: 65_536 },
    },
  ];
  return { tag: new Uint8Array(), minorversion: 2, argarray };
}

/** Three payments in an issued asset, with time bounds, a memo and a signature. */
function createSignedTransaction(): unknown {
  const createAccount = (seed: number): unknown => ({ type: 0, ed25519: createBytes(32, seed) });
  const asset = {
    type: 1,
    alphaNum4: { assetCode: new TextEncoder().encode("USDC"), issuer: createAccount(9) },
  };
  const tx = {
    sourceAccount: createAccount(0),
    fee: 300,
    seqNum: 190_000_000_000_000_001n,
    cond: { type: 1, timeBounds: { minTime: 0n, maxTime: 1_700_000_300n } },
    memo: { type: 1, text: "invoice 20417" },
    operations: createArray(3, (index) => ({
      sourceAccount: null,
      body: { type: 1, paymentOp: { destination: createAccount(index + 1), asset, amount: 125_000_000n } },
    })),
    ext: { v: 0 },
  };
  return { type: 2, v1: { tx, signatures: [{ hint: createBytes(4, 4), signature: createBytes(64, 5) }] } };
}

/** Returns workloads from real protocols whose `.x` files are in the `XDR_CORPUS` directory. */
export function getCorpusWorkloads(): Workload[] {
  const units = loadCorpusUnits();
  return [
    {
      name: "nfs3-readdirplus",
      from: "libnfs-nfs",
      type: "READDIRPLUS3res",
      value: createReaddirplusReply(),
    },
    {
      name: "nfs4-compound",
      from: "rfc7863-xdrzcc-rfc7863",
      type: "COMPOUND4args",
      value: createCompoundCall(),
    },
    {
      name: "stellar-transaction",
      from: "stellar-xdr",
      type: "TransactionEnvelope",
      value: createSignedTransaction(),
    },
  ].flatMap(({ from, ...workload }) =>
    units.filter(({ name }) => name === from).map((unit) => ({ ...workload, unit })),
  );
}
