// Only types are imported from the engine, so that this entry point splits no chunk off the main bundle.
import {
  type Context,
  context,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { ClientHandle } from "../ics/client/handle.ts";
import type { ClientTracer } from "../ics/client/runtime.ts";
import type { RpcErrorCode } from "../ics/common/errors.ts";
import type { Operation } from "../ics/common/operations.ts";
import type { Peer } from "../ics/common/transport.ts";
import type { Routine, ServerHandle } from "../ics/server/handle.ts";
import type { ServerTracer } from "../ics/server/runtime.ts";
import type { Node } from "../node.ts";
import { getAddressAttributes, getMethodAttributes, getSpanName, getStatusAttributes } from "./attributes.ts";

/** Groups, gateways and `rpcinfo` probe with the null procedure, and each probe would be a trace of its own. */
function isProbe({ operation }: { readonly operation: Operation }): boolean {
  return operation.number === 0 && !operation.isDeclared;
}

function setOutcome(span: Span, code: RpcErrorCode | undefined): void {
  span.setAttributes(getStatusAttributes(code));
  if (code) span.setStatus({ code: SpanStatusCode.ERROR });
}

/** Creates the spans of one node. */
class NodeTracer implements ClientTracer, ServerTracer {
  private readonly tracer = trace.getTracer("ics-rpc");
  private readonly spans = new WeakMap<ClientHandle | ServerHandle, Span>();
  private readonly node: Node;

  constructor(node: Node) {
    this.node = node;
  }

  startClientCall(handle: ClientHandle): void {
    if (isProbe(handle)) return;
    this.reportErrors(handle, () => {
      const { operation, destination } = handle;
      const attributes = {
        ...getMethodAttributes(operation),
        ...getAddressAttributes("server", destination.getPeer?.().address),
      };
      const span = this.tracer.startSpan(getSpanName(operation), { kind: SpanKind.CLIENT, attributes });
      this.spans.set(handle, span);
      const carrier = {};
      propagation.inject(trace.setSpan(context.active(), span), carrier);
      handle.addMetadata(carrier);
    });
  }

  endClientCall(handle: ClientHandle): void {
    const span = this.spans.get(handle);
    if (!span) return;
    this.reportErrors(handle, () => {
      // A group selects its member after the span has started.
      if (handle.currentDestination !== handle.destination)
        span.setAttributes(getAddressAttributes("server", handle.currentDestination?.getPeer?.().address));
      setOutcome(span, handle.error?.code);
      span.end();
    });
  }

  startRoutine(handle: ServerHandle, routine: Routine): unknown {
    if (isProbe(handle)) return routine.start(handle);
    const handlerContext = this.reportErrors(handle, () => this.startServerSpan(handle));
    return context.with(handlerContext ?? ROOT_CONTEXT, () => routine.start(handle));
  }

  endServerCall(handle: ServerHandle, code: RpcErrorCode | undefined): void {
    if (isProbe(handle)) return;
    this.reportErrors(handle, () => {
      if (!this.spans.has(handle)) this.startServerSpan(handle);
      const span = this.spans.get(handle) as Span;
      setOutcome(span, code);
      // The same clock as `startTime`. The SDK would otherwise use `Date.now()`, which has whole milliseconds.
      span.end(performance.now());
    });
  }

  recordRejection(operation: Operation, peer: Peer, code: RpcErrorCode): void {
    if (isProbe({ operation })) return;
    this.reportErrors({ subject: `${operation.qualifiedName} from ${peer.address}` }, () => {
      const attributes = {
        ...getMethodAttributes(operation),
        ...getAddressAttributes("network.peer", peer.address),
      };
      const options = { kind: SpanKind.SERVER, attributes };
      const span = this.tracer.startSpan(getSpanName(operation), options, ROOT_CONTEXT);
      setOutcome(span, code);
      span.end();
    });
  }

  /** Called when the call starts or is rejected, so that a queued call holds no memory that the limits omit. */
  private startServerSpan(handle: ServerHandle): Context {
    const { operation, receivedAt: startTime } = handle;
    const parent = propagation.extract(ROOT_CONTEXT, handle.metadata ?? {});
    const attributes = {
      ...getMethodAttributes(operation),
      ...getAddressAttributes("server", handle.source.localAddress),
      ...getAddressAttributes("network.peer", handle.peer.address),
    };
    // A one-way message that arrived before `instrumentNode` has no time of receipt.
    const options = { kind: SpanKind.SERVER, attributes, startTime: startTime || performance.now() };
    const span = this.tracer.startSpan(getSpanName(operation), options, parent);
    this.spans.set(handle, span);
    return trace.setSpan(parent, span);
  }

  /** The SDK passes on the exceptions of samplers, processors and propagators, which must not affect the call. */
  private reportErrors<Result>(
    handle: { readonly subject: string },
    action: () => Result,
  ): Result | undefined {
    try {
      return action();
    } catch (error) {
      this.node.ics.events.reportFault(`the span of ${handle.subject}`, error);
      return undefined;
    }
  }
}

/**
 * Creates an OpenTelemetry span for each call that `node` makes, serves, rejects or relays, and sends the trace
 * context in the call's metadata. Uses the global tracer provider, context manager and propagator.
 *
 * @throws {TypeError} If `node` is not the result of `createNode`.
 * @throws {Error} If `node` is already instrumented.
 */
export function instrumentNode(node: Node): void {
  if (node?.ics?.[Symbol.toStringTag] !== "Ics")
    throw new TypeError("instrumentNode: node must be the awaited result of createNode");
  const { client, server } = node.ics;
  if (client.tracer) throw new Error("instrumentNode was already called with this node");
  client.tracer = server.tracer = new NodeTracer(node);
}
