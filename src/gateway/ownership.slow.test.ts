// Runs the shared suites in full: see `isSlowRun`.
import "./ownership.test.ts";
