/** The echo procedures of `PROBE_V1`, written with the handle routines. */
import * as ics from "../../ics/index.ts";
import type { Node } from "../../index.ts";
import { PROBE_V1 } from "../probe.gen.ts";
import type { EchoClient } from "./payloads.ts";

const { ECHO, ECHO_ALL, STORE } = PROBE_V1.procedures;

/** `receiveArray` runs before the next argument is decoded, and `onReplied` right after `icssvr_reply`. */
export function serveRawHandles(
  node: Node,
  receiveArray: (array: Uint8Array) => Uint8Array,
  onReplied: () => void,
): void {
  ics.ics_svc_register(node.ics, PROBE_V1, (handle) => {
    const isArray = handle.procedure === ECHO_ALL.number;
    const length = isArray ? ics.icssvr_decode_uint(handle) : 1;
    const arrays = Array.from({ length }, () => receiveArray(ics.icssvr_decode_ool_data(handle)));
    ics.icssvr_decode_done(handle);
    if (isArray) ics.icssvr_encode_uint(handle, length);
    if (handle.procedure !== STORE.number)
      for (const array of arrays) ics.icssvr_encode_ool_data(handle, array);
    ics.icssvr_reply(handle);
    onReplied();
    ics.icssvr_recv(handle);
  });
}

export function createRawClient(node: Node, address: string): EchoClient {
  async function callProcedure(procedure: number, arrays: Uint8Array[]): Promise<Uint8Array[]> {
    const handle = ics.icscli_handle_get(node.ics, address, PROBE_V1, procedure);
    try {
      if (procedure === ECHO_ALL.number) ics.icscli_encode_uint(handle, arrays.length);
      for (const array of arrays) ics.icscli_encode_ool_data(handle, array);
      ics.icscli_send(handle, procedure === STORE.number);
      if ((await ics.icscli_wait(handle)) !== "OK") throw handle.error;
      if (procedure === STORE.number) return [];
      const length = procedure === ECHO_ALL.number ? ics.icscli_decode_uint(handle) : 1;
      return Array.from({ length }, () => ics.icscli_decode_ool_data(handle));
    } finally {
      ics.icscli_handle_release(handle);
    }
  }
  const createStub = <T>(call: (value: T) => Promise<T>) =>
    Object.assign(call, {
      send(value: T) {
        const result = call(value);
        return { wait: () => result };
      },
    });
  return {
    ECHO: createStub(async (array: Uint8Array) => (await callProcedure(ECHO.number, [array]))[0]),
    ECHO_ALL: createStub((arrays: Uint8Array[]) => callProcedure(ECHO_ALL.number, arrays)),
    STORE: { message: (array) => callProcedure(STORE.number, [array]) },
  };
}
