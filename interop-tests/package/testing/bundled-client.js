/** Calls each target of a JSON list with a node and with `connectSync`, and prints the sums. */
import { connectSync, createNode } from "ics-rpc";
import { CALC_V1 } from "./calc.x";

async function printSums(targets) {
  const sums = [];
  for (const { target, auth, ...options } of targets) {
    const node = await createNode(options);
    const client = connectSync(CALC_V1, target, { auth, ...options });
    sums.push([await node.client(CALC_V1, target, { auth }).ADD(2, 3), client.ADD(4, 5)]);
    client.close();
    await node.close();
  }
  console.log(JSON.stringify(sums));
}

printSums(JSON.parse(process.argv[2]));
