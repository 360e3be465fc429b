export { readCapture } from "./read-capture.ts";
export type { CaptureSink, Flow, StreamSink } from "./sink.ts";
export { SkipCounters } from "./skip-counters.ts";
