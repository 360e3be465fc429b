import { createNode } from "ics-rpc";
import { CALC_V1 } from "./calc.gen.ts";
import { handlers } from "./handlers.ts";

const node = await createNode({ id: 1, listen: ["ics://127.0.0.1:0"] });
node.serve(CALC_V1, handlers);
process.send?.(node.addresses[0]);
process.once("disconnect", () => node.close());
