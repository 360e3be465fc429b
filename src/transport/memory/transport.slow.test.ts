// Runs the shared suites in full: see `isSlowRun`.
import "./transport.test.ts";
