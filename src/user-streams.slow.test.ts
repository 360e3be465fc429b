// Runs the shared suites in full: see `isSlowRun`.
import "./user-streams.test.ts";
