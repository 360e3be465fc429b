import type { Slice } from "../../../ics/common/transport.ts";
import { createDataView } from "../../stream/record-reader.ts";

/** The maximum UDP payload over IPv4. */
export const MAX_DATAGRAM_BYTES = 65_507;

export function toSlice(datagram: Uint8Array): Slice {
  return {
    bytes: datagram,
    view: createDataView(datagram),
    start: 0,
    end: datagram.length,
    retainable: true,
  };
}
