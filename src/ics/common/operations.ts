import { checkServiceChannel, ICS_MAX_PRIORITY, ICS_NUM_CHANNELS, ics_default_chan } from "./channels.ts";
import type { OutcomeCounters } from "./outcomes.ts";
import type { ReplyEstimate } from "./reply-estimate.ts";
import type { Procedure } from "./service.ts";

/** The fields of a service that the engine reads. The service may be generated or hand-written. */
export interface ServiceInfo {
  readonly name: string;
  readonly program: number;
  readonly version: number;
  readonly channel?: number;
  readonly description?: string;
  readonly procedures?: Readonly<
    Record<string, Pick<Procedure, "number" | "oneway" | "idempotent" | "nosignal">>
  >;
}

/** The numbers of calls of one operation that were sent and received on one channel. */
interface OperationCounters {
  readonly channel: number;
  readonly service: string;
  readonly procedure: string;
  rpcsSent: number;
  rpcsReceived: number;
  messagesSent: number;
  messagesReceived: number;
}

/**
 * One procedure of one service. All operations have the same object shape, which keeps the hot paths monomorphic.
 */
export interface Operation {
  /** As in `CALC_V1.ADD`. */
  readonly qualifiedName: string;
  readonly service: ServiceInfo;
  readonly name: string;
  readonly program: number;
  readonly version: number;
  readonly number: number;
  readonly channel: number;
  /** False if the service has no procedure with this number. */
  readonly isDeclared: boolean;
  readonly oneway: boolean;
  readonly idempotent: boolean;
  readonly nosignal: boolean;
  /** Indexed by channel, and created on first use. */
  readonly countersByChannel: (OperationCounters | undefined)[];
  /** Indexed by priority, and created on first use. */
  readonly replyEstimates: (ReplyEstimate | undefined)[];
  /** Cached by the `OutcomeTable` of each side, the client's first. */
  readonly outcomes: (OutcomeCounters | undefined)[];
}

/** Peers can call any undeclared procedure number, so only this many are cached and counted separately. */
const MAX_UNDECLARED_COUNT = 4096;

/** Caches a node's operations and their counters. */
export class Operations {
  private readonly byService = new WeakMap<ServiceInfo, Map<number, Operation>>();
  private readonly countersByKey = new Map<string, OperationCounters>();
  private undeclaredCount = 0;
  private last: Operation | undefined;

  get allCounters(): Iterable<OperationCounters> {
    return this.countersByKey.values();
  }

  find(service: ServiceInfo, number: number): Operation {
    const { last } = this;
    if (last !== undefined && last.service === service && last.number === number) return last;
    this.last = this.byService.get(service)?.get(number) ?? this.add(service, number);
    return this.last;
  }

  getCounters(operation: Operation, channel: number): OperationCounters {
    return operation.countersByChannel[channel] ?? this.addCounters(operation, channel);
  }

  private add(service: ServiceInfo, number: number): Operation {
    if (number >>> 0 !== number)
      throw new RangeError(
        `${service.name}: invalid procedure number ${number}: expected an unsigned 32-bit integer`,
      );
    const declared = Object.entries(service.procedures ?? {}).find(([, each]) => each.number === number);
    const name = declared?.[0] ?? String(number);
    const isCached = declared !== undefined || this.undeclaredCount++ < MAX_UNDECLARED_COUNT;
    const operation: Operation = {
      qualifiedName: `${service.name}.${name}`,
      service,
      name: isCached ? name : "",
      program: service.program,
      version: service.version,
      number,
      channel: checkServiceChannel(service.channel ?? ics_default_chan),
      isDeclared: declared !== undefined,
      oneway: declared?.[1].oneway === true,
      idempotent: declared?.[1].idempotent === true,
      nosignal: declared?.[1].nosignal === true,
      countersByChannel: new Array(ICS_NUM_CHANNELS).fill(undefined),
      replyEstimates: new Array(ICS_MAX_PRIORITY + 1).fill(undefined),
      outcomes: [undefined, undefined],
    };
    if (isCached) {
      this.byService.getOrInsertComputed(service, () => new Map()).set(number, operation);
    }
    return operation;
  }

  private addCounters(operation: Operation, channel: number): OperationCounters {
    const [service, procedure] = operation.name
      ? [operation.service.name, operation.name]
      : ["other", "other"];
    const key = `${channel} ${service} ${procedure}`;
    const counts = { rpcsSent: 0, rpcsReceived: 0, messagesSent: 0, messagesReceived: 0 };
    const counters = this.countersByKey.get(key) ?? { channel, service, procedure, ...counts };
    this.countersByKey.set(key, counters);
    operation.countersByChannel[channel] = counters;
    return counters;
  }
}
