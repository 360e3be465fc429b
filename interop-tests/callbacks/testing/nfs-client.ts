/**
 * Opens two NFSv4.1 sessions with backchannels, and prints JSON lines. With the path of an exported file as its
 * argument, one session then waits for a lock of the other, until the server's CB_NOTIFY_LOCK arrives.
 */
import { randomBytes } from "node:crypto";
import { loadSchema } from "../../../idl/index.ts";
import { loadModule } from "../../../src/cli/icsctl/schema/load-module.ts";
import { createNode } from "../../../src/index.ts";
import { loadCorpusUnits } from "../../testing/corpus.ts";

const units = loadCorpusUnits().filter(({ name }) => name === "rfc7863-xdrzcc-rfc7863");
const nfs = await loadModule(loadSchema(units.flatMap(({ files }) => files)));
const CHANNEL = {
  ca_headerpadsize: 0,
  ca_maxrequestsize: 65_536,
  ca_maxresponsesize: 65_536,
  ca_maxresponsesize_cached: 4096,
  ca_maxoperations: 16,
  ca_maxrequests: 4,
  ca_rdma_ird: [],
};
const RANGE = { locktype: nfs.nfs_lock_type4.WRITEW_LT, offset: 0n, length: 1n };

const printEvent = (event: object) => console.log(JSON.stringify(event));
const createOperation = (name: string, args?: object) => ({
  argop: nfs.nfs_opnum4[`OP_${name.toUpperCase()}`],
  [`op${name}`]: args,
});

function answerOperation({ argop, opcbsequence }) {
  if (!opcbsequence) return { resop: argop, opcbnotify_lock: { cnlr_status: 0 } };
  const { csa_sessionid, csa_sequenceid, csa_slotid, csa_highest_slotid } = opcbsequence;
  const csr_resok4 = {
    csr_sessionid: csa_sessionid,
    csr_sequenceid: csa_sequenceid,
    csr_slotid: csa_slotid,
    csr_highest_slotid: csa_highest_slotid,
    csr_target_highest_slotid: csa_highest_slotid,
  };
  return { resop: argop, opcbsequence: { csr_status: 0, csr_resok4 } };
}

async function openSession(name: string) {
  const node = await createNode();
  const called = Promise.withResolvers<void>();
  node.serve(nfs.NFS_V4_CB, {
    CB_NULL: () => printEvent({ name, callback: [] }),
    CB_COMPOUND({ tag, argarray }) {
      printEvent({ name, callback: argarray.map(({ argop }) => argop) });
      called.resolve();
      return { status: 0, tag, resarray: argarray.map(answerOperation) };
    },
  });
  const client = node.client(nfs.NFS_V4, "tcp://127.0.0.1:2049", { auth: {}, callbacks: [nfs.NFS_V4_CB] });
  const sendCompound = async (...argarray) => {
    const { status, resarray } = await client.NFSPROC4_COMPOUND({
      tag: new Uint8Array(),
      minorversion: 1,
      argarray,
    });
    return Object.assign({ status }, ...resarray);
  };
  const exchange = await sendCompound(
    createOperation("exchange_id", {
      eia_clientowner: { co_verifier: randomBytes(8), co_ownerid: Buffer.from(name) },
      eia_flags: 0,
      eia_state_protect: { spa_how: 0 },
      eia_client_impl_id: [],
    }),
  );
  const { eir_clientid: clientid, eir_sequenceid } = exchange.opexchange_id.eir_resok4;
  const creation = await sendCompound(
    createOperation("create_session", {
      csa_clientid: clientid,
      csa_sequence: eir_sequenceid,
      csa_flags: nfs.CREATE_SESSION4_FLAG_CONN_BACK_CHAN,
      csa_fore_chan_attrs: CHANNEL,
      csa_back_chan_attrs: CHANNEL,
      csa_cb_program: nfs.NFS_V4_CB.program,
      csa_sec_parms: [{ cb_secflavor: 0 }],
    }),
  );
  const { csr_sessionid, csr_flags } = creation.opcreate_session.csr_resok4;
  let sequenceId = 0;
  const sendOperations = (...operations) =>
    sendCompound(
      createOperation("sequence", {
        sa_sessionid: csr_sessionid,
        sa_sequenceid: ++sequenceId,
        sa_slotid: 0,
        sa_highest_slotid: 0,
        sa_cachethis: false,
      }),
      ...operations,
    );
  const { status } = await sendOperations(createOperation("reclaim_complete", { rca_one_fs: false }));
  printEvent({ name, status, hasBackchannel: (csr_flags & nfs.CREATE_SESSION4_FLAG_CONN_BACK_CHAN) !== 0 });
  return {
    name,
    node,
    owner: { clientid, owner: Buffer.from(name) },
    sendOperations,
    called: called.promise,
  };
}

async function openFile({ name, owner, sendOperations }, path: string) {
  const components = path.split("/").map((component) => Buffer.from(component));
  const { opopen, opgetfh } = await sendOperations(
    createOperation("putrootfh"),
    ...components.slice(0, -1).map((objname) => createOperation("lookup", { objname })),
    createOperation("open", {
      seqid: 0,
      share_access: nfs.OPEN4_SHARE_ACCESS_BOTH,
      share_deny: 0,
      owner,
      openhow: { opentype: 0 },
      claim: { claim: 0, file: components.at(-1) },
    }),
    createOperation("getfh"),
  );
  const putFile = createOperation("putfh", opgetfh.resok4);
  const open_owner = { open_seqid: 0, open_stateid: opopen.resok4.stateid, lock_seqid: 0, lock_owner: owner };
  return {
    async lockRange() {
      const locker = { new_lock_owner: true, open_owner };
      const result = await sendOperations(
        putFile,
        createOperation("lock", { ...RANGE, reclaim: false, locker }),
      );
      printEvent({ name, lock: result.status, flags: result.opsequence.sr_resok4.sr_status_flags });
      return result.oplock.resok4?.lock_stateid;
    },
    unlockRange: (lock_stateid) =>
      sendOperations(putFile, createOperation("locku", { ...RANGE, seqid: 0, lock_stateid })),
  };
}

const [holder, waiter] = [await openSession("holder"), await openSession("waiter")];
const [path] = process.argv.slice(2);
if (path) {
  const [heldFile, awaitedFile] = [await openFile(holder, path), await openFile(waiter, path)];
  const stateId = await heldFile.lockRange();
  await awaitedFile.lockRange();
  await heldFile.unlockRange(stateId);
  await waiter.called;
  await awaitedFile.lockRange();
}
await Promise.all([holder.node.close(), waiter.node.close()]);
