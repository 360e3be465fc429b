import { expect, test } from "vitest";
import {
  CONTROLLER_PROCESS,
  type Entry,
  type HistoryEvent,
  STYLES,
  type Style,
  TARGETS,
  type Target,
} from "../history.ts";
import { createFaultPlan, KINDS, NODES } from "../plan.ts";
import { checkHistory } from "./index.ts";
import { CONVERGENCE_MS } from "./keys.ts";
import { MIN_FAILURES, MIN_SUCCESSES } from "./run.ts";

const createView = (number: number, ids = NODES) => ({
  number,
  members: ids.map((id) => ({ id, address: `ics://10.9.0.${id}:7001`, incarnation: `first of ${id}` })),
});

/** Builds a synthetic history. A node's process number equals its ID, and each entry advances the clock by 1 ms. */
class HistoryBuilder {
  entries: Entry[] = [];
  now = 0;
  private callCount = 0;

  addEvent(process: number, event: HistoryEvent) {
    this.entries.push({ at: ++this.now, process, ...event });
  }

  addCall(style: Style, target: Target = 2, process = 1) {
    this.addEvent(process, { type: "called", call: ++this.callCount, style, target, timeoutMs: 1000 });
    return this.callCount;
  }

  addRun(call: number, node = 2, incarnation = `first of ${node}`) {
    this.addEvent(node, { type: "ran", call, node, incarnation });
  }

  addSuccess(call: number, replyTo = call, process = 1) {
    this.addEvent(process, { type: "succeeded", call, replyTo });
  }

  addFailure(call: number, mayHaveRun: boolean) {
    this.addEvent(1, { type: "failed", call, code: "NODE_DOWN", mayHaveRun });
  }

  addCompletedCall(style: Style, runs = [2], target: Target = 2, process = 1) {
    const call = this.addCall(style, target, process);
    for (const node of runs) this.addRun(call, node);
    this.addSuccess(call, call, process);
    return call;
  }

  /** Adds a one-way message that was accepted but has not run. */
  addAcceptedMessage(target: Target = 2) {
    return this.addCompletedCall("message", [], target);
  }

  addLoss(messages: number, peer = 2) {
    this.addEvent(1, { type: "lost", peer, messages });
  }

  addView(view: ReturnType<typeof createView>, nodes = NODES) {
    for (const node of nodes) this.addEvent(node, { type: "view", view, incarnation: `first of ${node}` });
  }

  /** etcd holds the keys of `ids` while `action` runs, and for `durationMs` more. */
  observeKeys(ids: number[], durationMs = CONVERGENCE_MS, action = () => {}) {
    const since = this.now;
    action();
    this.now += durationMs;
    this.addEvent(CONTROLLER_PROCESS, {
      type: "keys",
      members: createView(0, ids).members,
      since,
      until: this.now,
    });
  }

  addTraffic(roundCount: number) {
    for (let round = 0; round < roundCount; round++) {
      for (const node of NODES) {
        for (const style of STYLES) {
          for (const target of TARGETS) this.addCompletedCall(style, [Number(target) || 3], target, node);
        }
      }
    }
  }
}

/** Builds a valid history, with the events of `injectEvents` inserted before the recovery. */
function buildHistory(
  injectEvents: (builder: HistoryBuilder) => unknown = () => {},
  roundCount = MIN_SUCCESSES / NODES.length,
) {
  const builder = new HistoryBuilder();
  for (const node of NODES) builder.addEvent(node, { type: "started", node });
  builder.addView(createView(1));
  builder.addTraffic(roundCount);
  for (const fault of createFaultPlan(1, 0))
    builder.addEvent(CONTROLLER_PROCESS, { type: "injected", fault });
  for (let count = 0; count < 2 * MIN_FAILURES; count++)
    builder.addFailure(builder.addCall("rpc"), count % 2 === 0);
  builder.addEvent(1, { type: "down", peer: 2, reason: "cut" });
  builder.addLoss(100);
  builder.addEvent(3, { type: "expelled", reason: "no lease" });
  builder.addView(createView(2));
  injectEvents(builder);
  builder.addEvent(CONTROLLER_PROCESS, { type: "healed" });
  builder.addView(createView(9));
  builder.addTraffic(1);
  builder.observeKeys(NODES);
  builder.addEvent(CONTROLLER_PROCESS, { type: "stopping" });
  return builder.entries;
}

const getViolatedProperties = (history: Entry[]) =>
  checkHistory(history).flatMap(({ property, violations }) => (violations.length > 0 ? [property] : []));

type Scenarios = Record<string, (builder: HistoryBuilder) => unknown>;

function addFreeze(builder: HistoryBuilder, targetProcess: number, ms: number) {
  builder.addEvent(CONTROLLER_PROCESS, { type: "frozen", targetProcess });
  builder.now += ms;
  builder.addEvent(CONTROLLER_PROCESS, { type: "thawed", targetProcess });
}

const VIOLATING_SCENARIOS: Record<string, Scenarios> = {
  "no call ran twice unless idempotent": {
    "an RPC that ran twice": (s) => s.addCompletedCall("rpc", [2, 2]),
    "a ticket that ran on two nodes": (s) => s.addCompletedCall("ticket", [2, 3], "members"),
    "a message that ran twice": (s) => s.addCompletedCall("message", [2, 2]),
    "an idempotent call that ran four times": (s) => s.addCompletedCall("idempotent", [2, 2, 2, 2]),
  },
  "no reply reached the wrong call": {
    "another call's reply": (s) => {
      const call = s.addCall("rpc");
      s.addRun(call);
      s.addSuccess(call, call - 1);
    },
    "a reply to a call that never ran": (s) => s.addCompletedCall("rpc", []),
    "a call that ran on the wrong node": (s) => s.addCompletedCall("rpc", [3]),
    "a call that ran outside its group": (s) => s.addCompletedCall("rpc", [1], "pair"),
    "a run without a matching call": (s) => s.addRun(-1),
  },
  "every call settled by its deadline": {
    "a call that never settled": (s) => s.addCall("rpc"),
    "a late failure": (s) => {
      const call = s.addCall("rpc");
      s.now += 1600;
      s.addFailure(call, true);
    },
    "a late call whose caller was starved only before the deadline": (s) => {
      const call = s.addCall("rpc");
      s.now += 900;
      s.addEvent(1, { type: "starved", ms: 900 });
      s.now += 700;
      s.addFailure(call, true);
    },
    "a call that waited for its frozen server": (s) => {
      const call = s.addCall("rpc");
      addFreeze(s, 2, 5000);
      s.addFailure(call, true);
    },
    "a call that was overdue when its process was killed": (s) => {
      s.addCall("rpc");
      s.now += 1600;
      s.addEvent(CONTROLLER_PROCESS, { type: "killed", targetProcess: 1 });
    },
  },
  "mayHaveRun: false was always correct": {
    "a call that ran after failing with mayHaveRun = false": (s) => {
      const call = s.addCall("rpc");
      s.addFailure(call, false);
      s.addRun(call);
    },
  },
  "messages kept their order": {
    "two reordered messages": (s) => {
      for (const call of [s.addAcceptedMessage(), s.addAcceptedMessage()].reverse()) s.addRun(call);
    },
  },
  "every lost message was reported": {
    "an unreported lost message": (s) => s.addAcceptedMessage(),
    "an unreported lost message to a group": (s) => s.addAcceptedMessage("members"),
    "a loss that was reported for another node": (s) => [s.addAcceptedMessage(), s.addLoss(1, 3)],
    "more losses than were counted": (s) => [
      s.addAcceptedMessage(),
      s.addAcceptedMessage("members"),
      s.addLoss(1),
    ],
    "a gap before the messages that were counted": (s) => [
      s.addAcceptedMessage(),
      s.addRun(s.addAcceptedMessage()),
      s.addLoss(1),
    ],
    "a gap before a delivered message of a killed sender": (s) => {
      s.addAcceptedMessage();
      s.addRun(s.addAcceptedMessage());
      s.addEvent(CONTROLLER_PROCESS, { type: "killed", targetProcess: 1 });
    },
  },
  "members saw the same views": {
    "two views under one number": (s) => [
      s.addView(createView(3), [1, 2]),
      s.addView(createView(3, [2, 3]), [3]),
    ],
    "views out of order": (s) => [s.addView(createView(4)), s.addView(createView(3))],
    "a view that one member skipped": (s) => s.addView(createView(3), [1, 2]),
    "a skipped view after the compacted revision": (s) => {
      s.addEvent(CONTROLLER_PROCESS, { type: "compacted", members: createView(3).members, targetProcess: 3 });
      s.addView(createView(3), [1, 2]);
      s.addView(createView(4), [1, 2]);
    },
    "a compacted view that a member with a working watch skipped": (s) => {
      s.addEvent(CONTROLLER_PROCESS, { type: "compacted", members: createView(3).members, targetProcess: 1 });
      s.addView(createView(3), [1, 2]);
    },
    "two views under one number after a restore": (s) => {
      s.addEvent(CONTROLLER_PROCESS, { type: "restored" });
      s.addView(createView(3), [1, 2]);
      s.addView(createView(3, [2, 3]), [3]);
    },
    "a member whose view number decreased at a restore": (s) => [
      s.addEvent(CONTROLLER_PROCESS, { type: "restored" }),
      s.addView(createView(1)),
    ],
  },
  "views equalled etcd's keys within a lease": {
    "a deleted key that stayed in the views": (s) => s.observeKeys([1, 2]),
    "a key that no view had": (s) => s.observeKeys([1, 2, 3, 4]),
    "a view with another incarnation than the key's": (s) => {
      const members = createView(3).members.map((member) => ({ ...member, incarnation: "stale" }));
      s.addView({ number: 3, members });
      s.observeKeys(NODES);
    },
    "a view that was repaired too late": (s) =>
      s.observeKeys([1, 2], 10, () => {
        s.now += CONVERGENCE_MS;
        s.addView(createView(3, [1, 2]));
      }),
  },
  "no node served without membership": {
    "a handler on an expelled node": (s) => [
      s.addEvent(2, { type: "expelled", reason: "" }),
      s.addCompletedCall("rpc"),
    ],
    "a handler on a node that the view no longer includes": (s) => [
      s.addView(createView(3, [1, 3])),
      s.addCompletedCall("rpc"),
    ],
    "a thawed node that kept serving after its removal": (s) => {
      addFreeze(s, 2, 5000);
      s.addView(createView(3, [1, 3]));
      s.addCompletedCall("rpc");
      s.addCompletedCall("rpc");
    },
  },
  "no process crashed": {
    "a crash": (s) =>
      s.addEvent(CONTROLLER_PROCESS, { type: "crashed", targetProcess: 2, output: "TypeError" }),
  },
};

for (const [property, scenarios] of Object.entries(VIOLATING_SCENARIOS)) {
  test.each(Object.entries(scenarios))("the checker catches %s", (_name, injectEvents) => {
    expect(getViolatedProperties(buildHistory(injectEvents))).toEqual([property]);
  });
}

const VALID_SCENARIOS: Scenarios = {
  "a valid run": () => {},
  "a view that differed from etcd's keys for less than a lease": (s) =>
    s.observeKeys([1, 2], CONVERGENCE_MS - 1),
  "a view that was repaired in time, and an expelled node with none": (s) =>
    s.observeKeys([1, 2], CONVERGENCE_MS, () => {
      s.addView(createView(2), [4]);
      s.addEvent(4, { type: "expelled", reason: "no lease" });
      s.addView(createView(3, [1, 2]));
    }),
  "a view number that a new member used again after a restore": (s) => {
    s.addEvent(CONTROLLER_PROCESS, { type: "restored" });
    s.addView(createView(1, [1, 2, 3, 4]), [4]);
    s.addEvent(CONTROLLER_PROCESS, { type: "closed", targetProcess: 4 });
  },
  "a compacted view that the member with the blocked watch skipped": (s) => {
    s.addView(createView(3), [1, 2]);
    s.addEvent(CONTROLLER_PROCESS, { type: "compacted", members: createView(3).members, targetProcess: 3 });
  },
  "an idempotent call that ran three times": (s) => s.addCompletedCall("idempotent", [1, 2, 3], "members"),
  "a call that settled when its caller thawed": (s) => {
    const call = s.addCall("rpc");
    addFreeze(s, 1, 5000);
    s.addFailure(call, true);
  },
  "a call and a message whose sender was killed": (s) => {
    s.addCall("rpc", 2, 4);
    s.addCompletedCall("message", [], 2, 4);
    s.addEvent(CONTROLLER_PROCESS, { type: "killed", targetProcess: 4 });
  },
  "a call whose caller was starved of CPU at its deadline": (s) => {
    const call = s.addCall("rpc");
    s.now += 2000;
    s.addEvent(1, { type: "starved", ms: 1000 });
    s.addFailure(call, true);
  },
  "a gap that was reported": (s) => [
    s.addAcceptedMessage(),
    s.addAcceptedMessage("members"),
    s.addLoss(2),
    s.addRun(s.addAcceptedMessage()),
  ],
};

test.each(Object.entries(VALID_SCENARIOS))("the checker accepts %s", (_name, injectEvents) => {
  expect(getViolatedProperties(buildHistory(injectEvents))).toEqual([]);
});

test("a run fails if it ends without a member, or with one expelled", () => {
  const incomplete = buildHistory().map((entry) =>
    entry.type === "view" && entry.view.number === 9 ? { ...entry, view: createView(9, [1, 2]) } : entry,
  );
  expect(getViolatedProperties(incomplete)).toContain("the cluster recovered");
  const history = buildHistory();
  const at = history[history.length - 1].at - 0.5;
  history.splice(-1, 0, { at, process: 2, type: "expelled", reason: "no lease" });
  expect(getViolatedProperties(history)).toEqual(["the cluster recovered"]);
});

test("a run fails if one node's calls do not succeed again", () => {
  const history = buildHistory();
  const healed = history.findIndex(({ type }) => type === "healed");
  const failing = history.map((entry, index): Entry => {
    if (index < healed || entry.type !== "succeeded" || entry.process !== 3) return entry;
    return { ...entry, type: "failed", code: "TIMEOUT", mayHaveRun: true };
  });
  expect(getViolatedProperties(failing)).toEqual(["the cluster recovered"]);
});

test("a run with too little traffic fails the coverage check", () => {
  expect(getViolatedProperties(buildHistory(undefined, 1))).toEqual(["the run had sufficient coverage"]);
  expect(getViolatedProperties([])).toEqual(["the cluster recovered", "the run had sufficient coverage"]);
});

test("a run in which etcd's keys were not observed fails the coverage check", () => {
  expect(getViolatedProperties(buildHistory().filter(({ type }) => type !== "keys"))).toEqual([
    "the run had sufficient coverage",
  ]);
});

test.each(KINDS)("a run in which no %s fault took effect fails the coverage check", (kind) => {
  const history = buildHistory().filter((entry) => entry.type !== "injected" || entry.fault.kind !== kind);
  expect(getViolatedProperties(history)).toEqual(["the run had sufficient coverage"]);
});

test("the seed determines the fault plan, and a longer plan starts with the shorter", () => {
  expect(createFaultPlan(7, 60).slice(0, KINDS.length)).toEqual(createFaultPlan(7, 0));
  expect(createFaultPlan(7, 60).length).toBeGreaterThan(KINDS.length);
  expect(createFaultPlan(8, 0)).not.toEqual(createFaultPlan(7, 0));
});
