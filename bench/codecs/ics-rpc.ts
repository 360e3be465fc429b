import type { Schema } from "../../idl/schema.ts";
import { loadCodecs } from "../../src/cli/icsctl/schema/load-module.ts";
import type { Codec } from "./implementation.ts";

const modules = new Map<Schema, ReturnType<typeof loadCodecs>>();

export async function createCodec(schema: Schema, type: string): Promise<Codec> {
  return (await modules.getOrInsertComputed(schema, loadCodecs))(type);
}
