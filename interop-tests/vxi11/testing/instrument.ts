/**
 * A simulated instrument with an embedded portmapper: `instrument.ts IDENTITY`. Prints `ready`, and then the
 * procedure name of each call.
 */
import { createNode, servePortmapper } from "ics-rpc";
import { DEVICE_CORE_V1, device_error, REASON_END } from "../vxi11.gen.ts";

const { NO_ERROR, INVALID_LINK, IO_TIMEOUT } = device_error;
const NOTHING = Buffer.alloc(0);
const identity = Buffer.from(`${process.argv[2]}\n`);
/** The unread response of each link, by link ID. */
const responses = new Map<number, Buffer>();
let lastLink = 0;

servePortmapper(await createNode({ listen: ["tcp://127.0.0.1:111", "udp://127.0.0.1:111"] }));

const instrument = await createNode({
  listen: ["tcp://127.0.0.1:0"],
  interceptors: [
    (call, next) => {
      if (call.side === "server") console.log(call.procedure);
      return next();
    },
  ],
});
instrument.serve(DEVICE_CORE_V1, {
  CREATE_LINK() {
    responses.set(++lastLink, NOTHING);
    return { error: NO_ERROR, link: lastLink, abort_port: 0, max_write_bytes: 1024 };
  },
  DEVICE_WRITE({ link, data }) {
    if (!responses.has(link)) return { error: INVALID_LINK, written: 0 };
    responses.set(link, Buffer.from(data).toString().trim() === "*IDN?" ? identity : NOTHING);
    return { error: NO_ERROR, written: data.length };
  },
  DEVICE_READ({ link }) {
    const data = responses.get(link);
    if (!data?.length) return { error: data ? IO_TIMEOUT : INVALID_LINK, reason: 0, data: NOTHING };
    responses.set(link, NOTHING);
    return { error: NO_ERROR, reason: REASON_END, data };
  },
  DESTROY_LINK: (link) => (responses.delete(link) ? NO_ERROR : INVALID_LINK),
});
await instrument.register();
console.log("ready");
