/**
 * This process's copy of its in-flight record on one partition: the jobs that it holds, and the changes to them
 * that Redis has yet to confirm. A change is sent again until Redis answers.
 */
import { JobInterruptedError } from "../../errors.ts";
import { destinationOf, MoveBatch, type MovesReply } from "../../lifecycle/move-batch.ts";
import { inFlight, type MoveStatus } from "../../lifecycle/moves.ts";
import type { Change } from "../../lifecycle/states.ts";
import { payloadForPlugins } from "../../protocol/payload.ts";
import { inFlightFields, parseInFlightField } from "../../store/fetching/in-flight.ts";
import { boundsOf, type Size } from "../../store/scripts/bounds.ts";
import type { Partition } from "../../store/store.ts";
import type { Environment } from "../environment.ts";
import { LeaseClock } from "../recovery/lease-clock.ts";
import { Claim, type ClaimTracker } from "../running/claim.ts";
import { ChangeBuffer, type Part, type PendingMove } from "./change-buffer.ts";
import { ClaimSet } from "./claim-set.ts";

const BLOCKED_RETRY_MS = 1000;
const OVERSIZED_RETRY_MS = 5000;

/** The changes that one exchange carries. */
interface Settlement {
  parts: Part[];
  /** Whether it holds every change that was waiting. */
  isWhole: boolean;
}

export interface TrackerContext extends Environment {
  /** That of the process's `LeaseClock`s. */
  clockMemory: BigInt64Array;
  /** There is something to send. */
  onChange(): void;
}

export class InFlightTracker implements ClaimTracker {
  readonly partition: Partition;
  readonly lease: LeaseClock;
  readonly held = new ClaimSet();
  /** How many plain jobs have succeeded, and are still in Redis's record. */
  successes = 0;
  readonly #context: TrackerContext;
  readonly #changes: ChangeBuffer;

  constructor(partition: Partition, context: TrackerContext) {
    this.partition = partition;
    this.#context = context;
    this.lease = new LeaseClock(context.clockMemory, partition.index, context.settings.leaseMs);
    const { keys, connection } = partition;
    const key = keys.inFlight(context.identity);
    this.#changes = new ChangeBuffer({
      bounds: () => boundsOf(connection).size,
      encode(moves, succeeded, most) {
        const batch = new MoveBatch(keys, moves, most);
        const call = context.runtime.lifecycle.callOf(keys, batch, { key, succeeded });
        return { batch, call: batch.request.finish(call) };
      },
    });
  }

  get hasMoves(): boolean {
    return this.#changes.hasMoves;
  }

  /** How many jobs Redis's record should hold between exchanges. */
  get size(): number {
    return this.held.size + this.successes;
  }

  /** Whether Redis has yet to confirm the end or return of a job that is no longer running. */
  get hasUnsettled(): boolean {
    return this.successes > 0 || this.held.list().some(({ isActive }) => !isActive);
  }

  add(id: number, queue: string, bytes: Buffer, askedAt: number, now: number): Claim {
    const claim = new Claim(id, queue, this, bytes, now, askedAt);
    this.held.add(claim);
    return claim;
  }

  /** The job succeeded, and nothing needs doing but to forget it. */
  finish(claim: Claim): void {
    if (!this.held.delete(claim)) return;
    this.#changes.addSuccess(claim);
    if (++this.successes === 1) this.#context.onChange();
  }

  move(claim: Claim, change: Change): Promise<MoveStatus> {
    const { keys } = this.partition;
    const move = this.#context.runtime.lifecycle.move(
      keys,
      inFlight(keys, this.#context.identity, claim.field),
      change,
      claim,
    );
    return new Promise((resolve) => this.#queue({ claim, move, resolve }));
  }

  /** Returns a job that never started to the front of its queue, untouched. */
  requeue(claim: Claim): void {
    const { bytes, queue } = claim;
    claim.state = "ended";
    void this.move(claim, { cause: "requeue", to: "enqueued", job: payloadForPlugins(bytes, queue), queue });
  }

  /** Gets changes ready for the next exchange, while this one is under way. */
  encodeAhead(): void {
    this.#changes.encodeAhead();
  }

  /** Takes as many changes as fit in a request of this size. */
  takeChanges(most: Size): Settlement {
    return { parts: this.#changes.take(most), isWhole: this.#changes.isEmpty };
  }

  confirm({ parts }: Settlement, replies: MovesReply[]): void {
    parts.forEach(({ batch, moves, ids }, at) => {
      const { statuses, effectErrors } = batch.results(replies[at]!);
      this.successes -= ids.length;
      for (const { message } of effectErrors)
        this.#context.outage.persists(`Redis refused a step of a job's move: ${message}`);
      moves.forEach((pending, index) => this.#confirmMove(pending, statuses[index]!));
    });
  }

  /** The exchange got no reply: its changes go again, ahead of newer ones. */
  restore({ parts }: Settlement, mayHaveRun: boolean): void {
    for (const { moves } of parts) for (const pending of moves) pending.inDoubt ||= mayHaveRun;
    this.#changes.restore(parts);
  }

  /**
   * Redis refused a request that was meant to be of this size. If one move made it larger, it cannot be made smaller,
   * so that job's moves wait a while, in order, and others go on.
   */
  postponeOversized({ parts }: Settlement, most: Size): void {
    const first = parts[0]?.moves[0];
    if (first === undefined || first.move.size.bytes <= most.bytes) return;
    const putBack = this.#changes.setAside(first.claim);
    setTimeout(() => {
      putBack();
      this.#context.onChange();
    }, OVERSIZED_RETRY_MS).unref();
  }

  /**
   * Makes the two copies agree. Jobs whose claim was never heard of go back to their queues. Jobs that are no
   * longer in the record were recovered by another process, and are stopped here.
   */
  async reconcile(): Promise<void> {
    const { identity, runtime } = this.#context;
    const recorded = new Set(await inFlightFields(this.partition, identity));
    const held = this.held.list();
    const known = new Set([...held.map(({ id }) => id), ...this.#changes.ids]);
    for (const { id, queue } of Array.from(recorded, parseInFlightField)) {
      if (!known.has(id)) this.requeue(this.add(id, queue, Buffer.alloc(0), 0, 0));
    }
    const lost = held.filter(({ field }) => !recorded.has(field));
    const reason = "This worker lost its lease, so the job was handed to another";
    for (const claim of lost) {
      this.held.delete(claim);
      if (claim.isActive) claim.job.log.warn(`${reason}; aborting it here`);
      claim.interrupt(new JobInterruptedError(`${reason}.`), { kind: "lost" });
    }
    // Those that had not started may have been requeued by the lease thread, which needs no warning.
    const jobs = lost.filter(({ startedAt }) => startedAt > 0).length;
    if (jobs > 0) runtime.log.warn({ jobs }, "Redis no longer lists some jobs as this worker's");
  }

  #confirmMove(pending: PendingMove, status: MoveStatus): void {
    if (status === "blocked") return this.#tryLater(pending);
    const { claim, move, resolve, inDoubt } = pending;
    const hasLeft = move.transition.to !== "running" && (status === "moved" || status === "gone");
    if (hasLeft) this.held.delete(claim);
    resolve(hasLeft && inDoubt ? "moved" : status);
  }

  #tryLater(pending: PendingMove): void {
    this.#context.outage.wrongType(destinationOf(this.partition.keys, pending.move.transition));
    setTimeout(() => this.#queue(pending), BLOCKED_RETRY_MS).unref();
  }

  #queue(pending: PendingMove): void {
    this.#changes.addMove(pending);
    this.#context.onChange();
  }
}
