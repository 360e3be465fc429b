/** The events that the nodes and the test controller record. Each process writes its own JSON Lines file. */
import { openSync, readdirSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Member, View } from "../../src/ics/common/events.ts";
import { type Fault, NODES } from "./plan.ts";

export const STYLES = ["rpc", "idempotent", "ticket", "message"] as const;
/** Node numbers, the group of all members, and the group of nodes 2 and 3. */
export const TARGETS = [...NODES, "members", "pair"] as const;
/** The process number of the test controller. Other processes get increasing numbers, which are never reused. */
export const CONTROLLER_PROCESS = 0;

export type Style = (typeof STYLES)[number];
export type Target = (typeof TARGETS)[number];

export type HistoryEvent =
  | { type: "started"; node: number }
  | { type: "called"; call: number; style: Style; target: Target; timeoutMs: number }
  | { type: "succeeded"; call: number; replyTo?: number }
  | { type: "failed"; call: number; code: string; mayHaveRun: boolean }
  | { type: "ran"; call: number; node: number; incarnation: string }
  | { type: "view"; view: View; incarnation: string }
  | { type: "expelled"; reason: string }
  | { type: "down"; peer: number | undefined; reason: string }
  | { type: "lost"; peer: number | undefined; messages: number }
  // The process spent `ms` in the kernel's run queue since its previous tick.
  | { type: "starved"; ms: number }
  | { type: "note"; text: string }
  // The test controller records the remaining events.
  | { type: "injected"; fault: Fault }
  | { type: "frozen" | "thawed" | "killed" | "closed"; targetProcess: number }
  | { type: "crashed"; targetProcess: number; output: string }
  // etcd held exactly these members from `since` to `until`, with no fault active.
  | { type: "keys"; members: readonly Member[]; since: number; until: number }
  // etcd discarded its history before the revision that has `members`, while the watch of `targetProcess` was blocked.
  | { type: "compacted"; members: readonly Member[]; targetProcess: number }
  // etcd is about to start from a backup, and will use its later revisions again.
  | { type: "restored" }
  | { type: "healed" | "stopping" };

/** `at` is in milliseconds, on a clock that all processes share. */
export type Entry = HistoryEvent & { at: number; process: number };
export type TypedEntry<Type extends Entry["type"]> = Entry & { type: Type };
export type History = readonly Entry[];
export type Recorder = (event: HistoryEvent) => void;

/** The current time on the clock of `Entry.at`. */
export function getTimestamp(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Creates the history file of process `writer`. Writes are synchronous, so SIGKILL loses no entry. */
export function createRecorder(directory: string, writer: number): Recorder {
  const file = openSync(join(directory, `${writer}.jsonl`), "ax");
  return (event) => {
    const at = getTimestamp();
    writeSync(file, `${JSON.stringify({ at, process: writer, ...event })}\n`);
  };
}

/** Returns all entries, sorted by time. An unterminated last line is an incomplete write, and is ignored. */
export function readHistory(directory: string): History {
  return readdirSync(directory)
    .filter((name) => name.endsWith(".jsonl"))
    .flatMap((name) => readFileSync(join(directory, name), "utf8").split("\n").slice(0, -1))
    .map((line): Entry => JSON.parse(line))
    .sort((one, other) => one.at - other.at);
}

export function selectEntries<Type extends Entry["type"]>(
  history: History,
  ...types: Type[]
): TypedEntry<Type>[] {
  return history.filter((entry): entry is TypedEntry<Type> => types.includes(entry.type as Type));
}

/** A member that joins a restored etcd cannot know which view numbers were used after the backup. */
export function splitAtRestores(history: History): History[] {
  const starts = [0, ...selectEntries(history, "restored").map((entry) => history.indexOf(entry))];
  return starts.map((start, index) => history.slice(start, starts[index + 1]));
}

export function groupBy<Item, Key>(items: readonly Item[], getKey: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = getKey(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** A `called` entry with its outcome and handler runs. */
export type Call = TypedEntry<"called"> & {
  readonly outcome: TypedEntry<"succeeded" | "failed"> | undefined;
  readonly runs: readonly TypedEntry<"ran">[];
};

export function collectCalls(history: History): Call[] {
  const outcomes = new Map(selectEntries(history, "succeeded", "failed").map((entry) => [entry.call, entry]));
  const runs = groupBy(selectEntries(history, "ran"), ({ call }) => call);
  return selectEntries(history, "called").map((entry) => ({
    ...entry,
    outcome: outcomes.get(entry.call),
    runs: runs.get(entry.call) ?? [],
  }));
}

export function formatCall({ call, style, process, target }: Call): string {
  return `${style} ${call} from process ${process} to ${target}`;
}
