export { instrumentNode } from "./instrument-node.ts";
