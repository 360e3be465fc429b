// Runs the shared suites in full: see `isSlowRun`.
import "./conformance.test.ts";
