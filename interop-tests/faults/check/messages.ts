import { type Call, formatCall, groupBy, type History, selectEntries } from "../history.ts";
import { HEARTBEAT_MS } from "../plan.ts";
import { DEADLINE_TOLERANCE_MS } from "./calls.ts";

/** A sender that is killed within this time of sending a message may not have detected its loss. */
const LOSS_DETECTION_MS = 7 * HEARTBEAT_MS + DEADLINE_TOLERANCE_MS;

type AcceptedMessage = Call & { readonly outcome: { readonly at: number } };

const hasNodeTarget = ({ target }: Call): boolean => typeof target === "number";

/**
 * Finds messages to one node that ran out of order. Groups are exempt: a rejected message is resent to the next
 * target, after later messages.
 */
export function* findReorderedMessages(_history: History, calls: readonly Call[]): Iterable<string> {
  const arrived = calls.filter(
    (call) => call.style === "message" && hasNodeTarget(call) && call.runs.length > 0,
  );
  for (const stream of groupBy(arrived, ({ process, target }) => `${process} ${target}`).values()) {
    for (const [index, message] of stream.slice(1).entries()) {
      const before = stream[index];
      if (message.runs[0].at < before.runs[0].at)
        yield `${formatCall(message)} ran before the earlier message ${before.call}`;
    }
  }
}

/** Finds accepted messages that neither ran nor were counted by a later `lost` event. */
export function* findUnreportedLosses(history: History, calls: readonly Call[]): Iterable<string> {
  const accepted = calls.filter(
    (call): call is AcceptedMessage => call.style === "message" && call.outcome?.type === "succeeded",
  );
  const losses = selectEntries(history, "lost");
  const kills = selectEntries(history, "killed");
  for (const [sender, messages] of groupBy(accepted, ({ process }) => process)) {
    const killedAt = kills.find(({ targetProcess }) => targetProcess === sender)?.at ?? Infinity;
    const reports = losses.filter(({ process }) => process === sender).map((lost) => ({ ...lost, used: 0 }));
    const missing = messages.filter(({ runs }) => runs.length === 0);
    // The target of a group message is unknown, so group messages are matched last, against the remaining loss
    // counts.
    for (const message of [
      ...missing.filter(hasNodeTarget),
      ...missing.filter((each) => !hasNodeTarget(each)),
    ]) {
      const { target, outcome } = message;
      const later = hasNodeTarget(message)
        ? messages.filter((each) => each.target === target && each.call > message.call)
        : [];
      const report = reports.find(
        ({ at, peer, messages: count, used }) =>
          at >= outcome.at &&
          used < count &&
          (!hasNodeTarget(message) || peer === target) &&
          later.filter((each) => each.outcome.at <= at).length < count,
      );
      const isLostWithSender =
        killedAt - outcome.at < LOSS_DETECTION_MS && later.every(({ runs }) => runs.length === 0);
      if (report) report.used++;
      else if (!isLostWithSender) yield `${formatCall(message)} never ran, and no "lost" event counted it`;
    }
  }
}
