import type { Duplex } from "node:stream";
import type { Listener, Peer, ProgramVersion, TransportContext } from "../../../ics/common/transport.ts";
import { ConditionVariable } from "../../../util/condition-variable.ts";
import type { Connection, Dial } from "../../stream/connection.ts";
import { drainClient } from "../drain.ts";
import { StreamSource } from "./source.ts";

interface AcceptedPeer {
  readonly address: string;
  readonly id?: number | undefined;
  readonly certificate?: Peer["certificate"] | undefined;
}

/** The ONC RPC listener of one address. Tracks the accepted streams. */
export class StreamListener implements Listener {
  readonly address: string;
  private readonly context: TransportContext;
  private readonly unbind: () => void;
  private readonly sources = new Set<StreamSource>();
  private readonly sourceRemoved = new ConditionVariable();

  constructor(context: TransportContext, address: string, unbind: () => void) {
    this.context = context;
    this.address = address;
    this.unbind = unbind;
  }

  /** If `listedServices` is passed, the peer may call only those. */
  accept(
    stream: Duplex | Dial | Connection,
    { address, id, certificate }: AcceptedPeer,
    listedServices?: readonly ProgramVersion[],
  ): StreamSource {
    const peer = { address, ...(id !== undefined && { id }), ...(certificate && { certificate }) };
    const source = new StreamSource(
      stream,
      peer,
      this.address,
      this.context,
      () => {
        this.sources.delete(source);
        this.sourceRemoved.notifyAll();
      },
      listedServices,
    );
    this.sources.add(source);
    return source;
  }

  async drainPriority(priority: number): Promise<void> {
    if (priority > 0) return;
    this.unbind();
    await Promise.all(
      [...this.sources].map((source) =>
        drainClient(source.intake, source.connection).then(() => {
          // Handlers of other connections may still call this client.
          if (!source.mayCarryCallbacks) source.halfClose();
        }),
      ),
    );
    await this.sourceRemoved.waitUntil(() =>
      this.sources.values().every((source) => source.mayCarryCallbacks),
    );
  }

  async close(): Promise<void> {
    const sources = [...this.sources];
    for (const source of sources) {
      if (source.bidirectional) source.bidirectional.close();
      else if (source.mayCarryCallbacks) source.halfClose();
    }
    await this.sourceRemoved.waitUntil(() => this.sources.size === 0);
    // One-way messages may have arrived after the half-close.
    await Promise.all(sources.map((source) => source.intake.waitUntilIdle()));
  }

  destroy(): void {
    this.unbind();
    for (const source of this.sources) source.connection.destroy("this node closed");
  }
}
