/**
 * Collects the jobs of a class that is performed in groups. A job that has passed its checks joins the open group of
 * its class and gives its slot back, so that more can be fetched. The group takes one slot once it is full or has
 * waited long enough. Until they end, its jobs stay in the in-flight record, like any other.
 */
import { after, ignore } from "../../base/async.ts";
import type { Definition, Grouping } from "../../core/definition.ts";
import type { Service } from "../../core/plugin.ts";
import type { Outcome, RunWatcher } from "../../core/run.ts";
import type { Claim } from "./claim.ts";
import type { SlotHolder, Slots } from "./slots.ts";

/** A group whose payloads come to this much is full, so that large jobs cannot fill the heap. */
const MAX_GROUP_BYTES = 32 << 20;

const NO_SLOT: SlotHolder = { release: ignore };

interface GroupsContext {
  /** Runs the jobs, and releases each from `holder` as it ends. */
  perform(members: Claim[], holder: SlotHolder): void;
  /** Ends a job that has not started. */
  end(claim: Claim, holder: SlotHolder, outcome: Outcome): void;
}

export class Groups implements Service {
  readonly #context: GroupsContext;
  /** The groups that take more jobs. */
  readonly #open = new Map<Slots, Map<Definition, Group>>();
  /** Those, and the ones that await a slot. */
  readonly #unstarted = new Set<Group>();
  #isStopped = false;

  constructor(context: GroupsContext) {
    this.#context = context;
  }

  /** Takes over the job and its slot. */
  add(claim: Claim, slots: Slots, { size, waitMs }: Grouping): void {
    if (this.#isStopped) return this.#context.end(claim, slots, { kind: "interrupt" });
    // A crash suspect must run alone, or the jobs beside it would share the blame.
    if (claim.turn !== undefined) return this.#context.perform([claim], slots);
    const group = this.#open.get(slots)?.get(claim.definition!) ?? this.#begin(claim, slots, waitMs);
    group.add(claim);
    const room = size - group.members.length;
    if (room > 0 && group.bytes < MAX_GROUP_BYTES) return slots.lend(room);
    this.#close(group);
    this.#start(group);
  }

  /** Has every open group take a slot without waiting any longer. */
  flush(): void {
    for (const groups of this.#open.values()) for (const group of groups.values()) this.#queue(group);
  }

  /** Gives back the groups that have not started, newest first. */
  stop(): void {
    this.#isStopped = true;
    for (const group of [...this.#unstarted].reverse()) {
      this.#close(group);
      group.giveBack();
    }
  }

  #begin({ definition }: Claim, slots: Slots, waitMs: number): Group {
    const group = new Group(definition!, slots, this.#context);
    if (!this.#open.has(slots)) this.#open.set(slots, new Map());
    this.#open.get(slots)!.set(group.definition, group);
    this.#unstarted.add(group);
    group.timer = after(waitMs, () => this.#queue(group));
    return group;
  }

  #close({ timer, slots, definition }: Group): void {
    clearTimeout(timer);
    this.#open.get(slots)!.delete(definition);
  }

  #queue(group: Group): void {
    this.#close(group);
    group.slots.acquire(() => this.#start(group));
  }

  #start(group: Group): void {
    this.#unstarted.delete(group);
    group.start();
  }
}

/** The jobs of one call. It holds their one slot until the last of them has ended. */
class Group implements SlotHolder, RunWatcher {
  readonly definition: Definition;
  readonly slots: Slots;
  /** Emptied when it starts. */
  members: Claim[] = [];
  bytes = 0;
  timer: NodeJS.Timeout | undefined;
  readonly #context: GroupsContext;
  #unfinished = 0;

  constructor(definition: Definition, slots: Slots, context: GroupsContext) {
    this.definition = definition;
    this.slots = slots;
    this.#context = context;
  }

  add(claim: Claim): void {
    claim.group = this;
    claim.mode = "gathering";
    this.members.push(claim);
    this.bytes += claim.bytes.length;
  }

  /** A job that is cancelled does not wait for the rest. */
  onAbort(): void {
    const leaving = this.members.filter(({ interruption }) => interruption !== undefined);
    if (leaving.length === 0) return;
    this.members = this.members.filter(({ interruption }) => interruption === undefined);
    for (const claim of leaving) this.#context.end(claim, NO_SLOT, claim.interruption!);
  }

  /** Returns its jobs to their queues, newest first, which keeps their order. */
  giveBack(): void {
    for (const claim of this.members.splice(0).reverse())
      this.#context.end(claim, NO_SLOT, { kind: "interrupt" });
  }

  start(): void {
    const now = performance.now();
    if (this.members.some((claim) => claim.mayBeLost(now))) this.giveBack();
    const { members } = this;
    this.members = [];
    this.#unfinished = members.length;
    if (members.length === 0) return this.slots.release({ startedAt: now }, now);
    for (const claim of members) claim.startedAt = now;
    this.#context.perform(members, this);
  }

  release(claim: { startedAt: number }, now: number): void {
    if (--this.#unfinished === 0) this.slots.release(claim, now);
  }
}
