// A call with no .x file and no stubs. Run it with: node examples/raw-handles/reverse.ts
import { createNode } from "ics-rpc";
import * as ics from "ics-rpc/ics";

const MIRROR = { name: "MIRROR", program: 0x2000_0002, version: 1 };
const REVERSE = 1;

const server = await createNode({ listen: ["ics://127.0.0.1:0"] });
ics.ics_svc_register(server.ics, MIRROR, (handle) => {
  if (handle.procedure === REVERSE) {
    const data = ics.icssvr_decode_ool_data(handle);
    ics.icssvr_decode_done(handle);
    ics.icssvr_encode_ool_data(handle, data.toReversed());
    ics.icssvr_reply(handle);
  } else {
    ics.icssvr_reply(handle, { code: "PROC_UNAVAIL", mayHaveRun: false });
  }
  ics.icssvr_recv(handle);
});

const app = await createNode();
const input = Buffer.alloc(1024 * 1024, "abcd");
const output = Buffer.alloc(input.length);

const handle = ics.icscli_handle_get(app.ics, server.addresses[0], MIRROR, REVERSE);
ics.icscli_encode_ool_data(handle, input);
ics.icscli_encoderesp_ool_data(handle, output);
ics.icscli_send(handle);
const status = await ics.icscli_wait(handle);
const { length } = ics.icscli_decode_ool_data(handle);
ics.icscli_handle_release(handle);
console.log(`${status}: ${length} bytes received, starting ${output.toString("ascii", 0, 8)}`);

await app.close();
await server.close();
