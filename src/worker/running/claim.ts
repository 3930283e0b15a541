/**
 * A claim is a job in this process's in-flight record, from being fetched until it is settled. Plugins see it as a
 * `Run`.
 */
import type { AsyncResource } from "node:async_hooks";
import { toError } from "../../base/thrown.ts";
import type { Definition } from "../../core/definition.ts";
import type { Outcome, Run, RunMode, RunningJob, RunWatcher } from "../../core/run.ts";
import { OBSERVED_BYTES } from "../../lifecycle/lifecycle.ts";
import type { MoveStatus } from "../../lifecycle/moves.ts";
import type { Change, Details } from "../../lifecycle/states.ts";
import { parsePayload, type Payload } from "../../protocol/payload.ts";
import { inFlightField } from "../../store/fetching/in-flight.ts";
import type { Partition } from "../../store/store.ts";
import type { LeaseClock } from "../recovery/lease-clock.ts";
import type { SuspectMark } from "../recovery/suspect-mark.ts";
import type { SlotHolder } from "./slots.ts";

/** What a claim needs of the record that holds it. */
export interface ClaimTracker {
  readonly partition: Partition;
  /** Absent in the test kit, where no lease runs out. */
  readonly lease?: LeaseClock;
  /** The job succeeded, and uses no plugin. */
  finish(claim: Claim): void;
  /** It is resent until Redis answers. */
  move(claim: Claim, change: Change): Promise<MoveStatus>;
}

export class Claim implements Run {
  readonly id: number;
  readonly queue: string;
  readonly tracker: ClaimTracker;
  bytes: Buffer;
  /** When it arrived, and when it was asked for. Redis handed it over in between. */
  readonly claimedAt: number;
  readonly askedAt: number;
  state: Run["state"] = "prefetched";
  startedAt = 0;
  ranMs = -1;
  extraBytes = 0;
  /** Its index in the in-flight tracker's `ClaimSet`, or -1. */
  index = -1;
  /** Whether a move has been queued for it. */
  hasMoves = false;
  /** Set on starting, if the bytes are readable. */
  job!: RunningJob;
  text = "";
  definition: Definition | undefined;
  /** Whether its text has no `tq` field, so that no plugin has anything to do when it ends. */
  isPlain = true;
  /** The outcome that stands in for the job's own, once it has been told to stop. */
  interruption: Outcome | undefined;
  /** Set while it is this crash suspect's turn. */
  turn: SuspectMark["turn"] | undefined;
  asyncContext: AsyncResource | undefined;
  timer: NodeJS.Timeout | undefined;
  /** Set with the timer of its `timeout`. Tells whether its own code has kept that from firing. */
  hasBlockedTimer: (() => boolean) | undefined;
  watchers: RunWatcher[] | undefined;
  performer: (() => unknown) | undefined;
  mode: RunMode | undefined;
  /** The group that it has joined, if its class is performed in groups. */
  group: RunWatcher | undefined;
  onReturn: Run["onReturn"];
  caughtUp: Run["caughtUp"];
  /** What ends it, and where it has its slot, from its start on. */
  runner: { conclude(claim: Claim, slot: SlotHolder, outcome: Outcome): void } | undefined;
  slot: SlotHolder | undefined;
  /** What a plugin ended it with in the place of its own outcome, while its middleware has yet to return. */
  ending: Outcome | undefined;
  /** The loop monitor's. Adding a property for the moment would leave V8 slower with every claim from then on. */
  frame: unknown;
  /** Saves parsing the text again, for as long as that is unchanged. */
  #copy: Payload | undefined;
  /** Lets the middleware go on from `next()`. */
  #leave: ((outcome: Outcome) => void) | undefined;

  constructor(
    id: number,
    queue: string,
    tracker: ClaimTracker,
    bytes: Buffer,
    claimedAt: number,
    askedAt: number = claimedAt,
  ) {
    this.id = id;
    this.queue = queue;
    this.tracker = tracker;
    this.bytes = bytes;
    this.claimedAt = claimedAt;
    this.askedAt = askedAt;
  }

  get field(): string {
    return inFlightField(this.id, this.queue);
  }

  get partition(): Partition {
    return this.tracker.partition;
  }

  /** The most that the plugins' `onTransitions` send of it. */
  get observedBytes(): number {
    return Math.min(this.bytes.length, OBSERVED_BYTES) + this.extraBytes;
  }

  /** Whether it takes up a slot, or is in a group that does or will. */
  get isActive(): boolean {
    return this.state === "starting" || this.state === "running";
  }

  /** The payload, with the plugins' fields as Redis holds them. Its other values may be as the run has left them. */
  get stored(): Payload {
    return this.isPlain ? this.job.payload : (this.#copy ?? parsePayload(this.text, this.queue));
  }

  /** Whether another worker may have recovered it. If so it must not start, and giving it back is safe either way. */
  mayBeLost(now: number): boolean {
    return this.tracker.lease?.mayHaveLapsedSince(this.askedAt, now) ?? false;
  }

  /** Takes its text, and the job that was read from that. */
  setJob(job: RunningJob, text: string): void {
    const { payload } = job;
    this.job = job;
    this.text = text;
    this.isPlain = payload.tq === undefined;
    if (this.isPlain || !isFlat(payload.tq!)) return;
    this.#copy = { ...payload };
    this.#copy.tq = { ...payload.tq };
  }

  update(details: Pick<Details, "text" | "effects">): Promise<MoveStatus> {
    // The text changes at once, so that whatever is queued behind this move builds on it.
    if (details.text !== undefined) {
      [this.text, this.bytes, this.isPlain] = [details.text, Buffer.from(details.text), false];
      this.#copy = undefined;
    }
    return this.tracker.move(this, { cause: "update", to: "running", job: this.job.payload, ...details });
  }

  watch(watcher: RunWatcher): void {
    (this.watchers ??= []).push(watcher);
  }

  performWith(mode: RunMode, performer: () => unknown): void {
    this.mode = mode;
    this.performer = performer;
  }

  end(outcome: Outcome): void {
    if (this.#leave === undefined) this.runner!.conclude(this, this.slot!, outcome);
    else this.#leave(outcome);
  }

  follow(performing: PromiseLike<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      let own: Outcome | undefined;
      let ownThrown: unknown;
      let onReturn: Run["onReturn"];
      const leave = (this.#leave = (outcome: Outcome): void => {
        // The plugin has had its say, and what the middleware makes of it is not what `perform` came to.
        [onReturn, this.onReturn, this.#leave] = [this.onReturn, undefined, undefined];
        if (outcome !== own) this.ending = outcome;
        if (outcome.kind === "fail") reject(outcome === own ? ownThrown : outcome.error);
        else resolve(outcome.kind === "succeed" ? outcome.value : undefined);
      });
      const settle = (outcome: Outcome): Promise<never> | undefined => {
        (onReturn ?? this.onReturn ?? leave)((own = outcome));
        // While a plugin has yet to have its say, only `leave` may resolve.
        return this.#leave && new Promise(() => {});
      };
      performing
        .then(
          (value) => settle({ kind: "succeed", value }),
          (thrown: unknown) => settle({ kind: "fail", error: toError((ownThrown = thrown)) }),
        )
        // This comes too late to resolve anything. It links the job's async stack to ours, for the loop monitor.
        .then(resolve, reject);
    });
  }

  interrupt(reason: Error, outcome: Outcome): void {
    this.interruption ??= outcome;
    if (this.isActive) this.abort(reason);
  }

  abort(reason: Error): void {
    this.job.abort(reason);
    this.watchers?.forEach((watcher) => watcher.onAbort?.(reason));
    this.group?.onAbort?.(reason);
  }
}

function isFlat(fields: object): boolean {
  for (const name in fields) if (typeof (fields as Record<string, unknown>)[name] === "object") return false;
  return true;
}
