import { type AcceptorCredential, GssContext } from "../../../src/transport/onc/gss/gss-api.ts";

/** Establishes both ends of a context in this thread. The client's end has been exported and imported. */
export function createContextPair(service: string, credential: AcceptorCredential) {
  const initiator = GssContext.createInitiator(service);
  const server = GssContext.createAcceptor(credential);
  initiator.processToken(server.processToken(initiator.processToken()));
  const client = GssContext.importContext(initiator.exportContext());
  return {
    client,
    server,
    [Symbol.dispose]() {
      client.dispose();
      server.dispose();
    },
  };
}
