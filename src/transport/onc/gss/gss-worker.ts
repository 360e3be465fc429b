/** The thread on which a client's contexts are created, since `gss_init_sec_context` blocks on the KDC. */
import { parentPort } from "node:worker_threads";
import { getErrorMessage } from "../../../util/text.ts";
import { GssContext } from "./gss-api.ts";

/** Processes `token` with the context `id`, which is created if it is new. Without `service`, disposes of it. */
export interface StepRequest {
  readonly id: number;
  readonly service?: string;
  readonly token?: Uint8Array | undefined;
}

export type StepResponse =
  | { readonly id: number; readonly token: Uint8Array; readonly exportedContext: Uint8Array | undefined }
  | { readonly id: number; readonly errorMessage: string };

const contexts = new Map<number, GssContext>();

function disposeContext(id: number): void {
  contexts.get(id)?.dispose();
  contexts.delete(id);
}

function runStep(id: number, service: string, inputToken: Uint8Array | undefined): void {
  try {
    const context = contexts.getOrInsertComputed(id, () => GssContext.createInitiator(service));
    const token = context.processToken(inputToken);
    const exportedContext = context.isEstablished ? context.exportContext() : undefined;
    const response: StepResponse = { id, token, exportedContext };
    // Transferring leaves no copy of the keys in this thread's heap.
    parentPort?.postMessage(response, exportedContext ? [exportedContext.buffer] : []);
  } catch (error) {
    parentPort?.postMessage({ id, errorMessage: getErrorMessage(error) } satisfies StepResponse);
  }
}

parentPort?.on("message", ({ id, service, token }: StepRequest) => {
  if (service === undefined) disposeContext(id);
  else runStep(id, service, token);
});
