import { createNotRunFailure } from "../common/errors.ts";
import type { CallerConnection, GssTarget, Peer } from "../common/transport.ts";
import type { ClientHandle, Destination } from "./handle.ts";
import type { Remote } from "./remote.ts";

const CLOSED_FAILURE = createNotRunFailure("NODE_DOWN", "the connection has closed");

/** Sends calls on one connection of a remote that reconnects, and never on a later one. */
export class ConnectionDestination implements Destination {
  readonly title: string;
  private readonly remote: Remote;
  private readonly connection: CallerConnection;
  private isClosed = false;

  constructor(remote: Remote, connection: CallerConnection) {
    this.title = remote.title;
    this.remote = remote;
    this.connection = connection;
    void connection.closed.then(() => {
      this.isClosed = true;
      remote.failQueuedCalls(CLOSED_FAILURE, this);
    });
  }

  getPeer(): Peer {
    return this.connection.peer;
  }

  submit(handle: ClientHandle): void {
    if (this.isClosed) handle.fail(CLOSED_FAILURE);
    else this.remote.submit(handle);
  }

  getGssDestination(gss: GssTarget): Destination {
    return this.remote.getGssDestination(gss);
  }

  shouldRetry(): boolean {
    return false;
  }
}
