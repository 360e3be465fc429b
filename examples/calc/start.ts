/**
 * Starts a server in a child process, and calls it with synchronous RPC, request/response and a one-way message.
 */
import { fork } from "node:child_process";
import { once } from "node:events";
import { createNode } from "ics-rpc";
import { CALC_V1 } from "./calc.gen.ts";

const server = fork(new URL("server.ts", import.meta.url));
const [address] = await once(server, "message");
console.log(`Process ${process.pid} calls process ${server.pid} at ${address}\n`);

const app = await createNode();
const calc = app.client(CALC_V1, address);

console.log(`synchronous RPC:  2 + 3 = ${await calc.ADD(2, 3)}`);

const ticket = calc.DIVIDE.send(17, 5);
console.log("request/response: 17 / 5 is in flight, and the caller is not blocked");
const division = await ticket.wait();
if (division.ok) {
  console.log(`request/response: 17 / 5 = ${division.result.whole}, remainder ${division.result.remainder}`);
}

await calc.LOG.message("hello");

await app.close();
server.disconnect();
