import type { Member, View } from "../ics/common/events.ts";
import type { Ics } from "../ics/engine.ts";
import type { MembershipListener } from "./membership.ts";

function isSameMember(left: Member | undefined, right: Member): boolean {
  return left?.address === right.address && left.incarnation === right.incarnation;
}

function indexMembers(view: View | undefined): Map<number, Member> {
  return new Map(view?.members.map((member) => [member.id, member]));
}

/** Applies a membership service's views to the engine, by adding and removing the nodes that changed. */
export class Cluster implements MembershipListener {
  readonly addresses: readonly string[];
  private readonly ics: Ics;

  constructor(ics: Ics, addresses: readonly string[]) {
    this.ics = ics;
    this.addresses = addresses;
  }

  get id(): number | undefined {
    return this.ics.id;
  }

  get incarnation(): string {
    return this.ics.incarnation;
  }

  setLease(expiresAt: number): void {
    this.ics.setLease(expiresAt);
  }

  applyView(view: View): void {
    const { ics } = this;
    if (ics.isClosed) return;
    const previousMembers = indexMembers(ics.view);
    const members = indexMembers(view);
    for (const member of previousMembers.values()) {
      if (!isSameMember(members.get(member.id), member)) ics.removeNode(member.id, member.incarnation);
    }
    for (const member of view.members) {
      if (!isSameMember(previousMembers.get(member.id), member)) ics.addNode(member);
    }
    ics.setView(view);
  }

  expel(reason: string): void {
    this.ics.expel(reason);
  }

  reportFault(error: unknown): void {
    this.ics.events.reportFault("membership", error);
  }
}
