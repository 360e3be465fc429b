// Usage: `process.ts JSON [ADDRESS...]`. Without addresses, runs a server that responds to an input line with
// its address. Otherwise runs a client that reads a trial duration in milliseconds from each input line, and
// responds with the result in nanoseconds.
import { serveRequests } from "../worker.ts";
import type { Implementation } from "./rows.ts";
import type { Library } from "./trial.ts";

const [json, ...addresses] = process.argv.slice(2);
const job: Implementation = JSON.parse(json);
const { startServer, connectClient }: Library = await import(`./${job.library}.ts`);
const handleRequest = addresses.length > 0 ? await connectClient(job, addresses) : () => startServer(job);

await serveRequests((line) => handleRequest(Number(line)));
