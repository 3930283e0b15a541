/**
 * A capsule, as in Sidekiq: a group of queues, and the slots in which their jobs run. It says how many jobs to
 * fetch, starts them as slots come free, and gives up those that have waited too long.
 */
import type { FetchRequest } from "../../lifecycle/exchange.ts";
import type { Claim, ClaimTracker } from "../running/claim.ts";
import type { Slots } from "../running/slots.ts";
import type { CapsuleSettings, WeightedQueues } from "../options.ts";
import { PrefetchSize } from "./prefetch-size.ts";
import { drawQueues } from "./queue-order.ts";
import { PrefetchBuffer } from "./prefetch-buffer.ts";

/** Even a job with a slot waiting goes back after this long: something is blocking the event loop. */
const BLOCKED_MS = 200;

/** Each job that joins a group is reason to ask for this many more, while the group has room. */
const GROUP_GROWTH = 8;

export interface CapsuleContext {
  /** Whether another job may start in this turn of the event loop. If not, `fill` is called in the next. */
  mayStart(now: number): boolean;
  /** False if the lease thread took the job while the event loop was blocked. It may have failed to return it. */
  take(claim: Claim): boolean;
  requestTurn(): void;
  /** Runs a job, and calls the capsule's `release` when its slot is free. */
  run(claim: Claim, capsule: Capsule): void;
}

/** One of `sources` equal parts of a request, from these queues only, and of `most` jobs at most. */
export interface Share {
  sources: number;
  queues: WeightedQueues;
  most: number;
}

export class Capsule implements Slots {
  readonly settings: CapsuleSettings;
  readonly prefetched: PrefetchBuffer;
  readonly prefetchSize: PrefetchSize;
  running = 0;
  /**
   * Only an "open" capsule claims and starts jobs. It is "paused" while a crash suspect has its turn, and "quiet",
   * for good, once the worker takes no new jobs.
   */
  state: "open" | "paused" | "quiet" = "open";
  readonly #context: CapsuleContext;
  /** Jobs whose turn came when they might no longer be this thread's to start. They are given back. */
  readonly #refused: PrefetchBuffer;
  /** Jobs asked for in exchanges that are under way. */
  #requested = 0;
  /** A job that ends at once calls `fill` from inside `fill`. */
  #isFilling = false;
  /** Starts each group that awaits a slot. */
  readonly #dueGroups: (() => void)[] = [];
  /** How many jobs the next request adds for a group that is filling. */
  #wantedForGroup = 0;

  constructor(settings: CapsuleSettings, context: CapsuleContext) {
    this.settings = settings;
    this.prefetched = new PrefetchBuffer(settings.queues);
    this.#refused = new PrefetchBuffer(settings.queues);
    this.prefetchSize = new PrefetchSize(settings.concurrency);
    this.#context = context;
  }

  get canStart(): boolean {
    const hasWork = this.prefetched.size > 0 || this.#dueGroups.length > 0;
    return this.running < this.settings.concurrency && hasWork && this.state === "open";
  }

  /** What to claim now, or with a `share`, what to claim from one of several partitions. Each request must be closed. */
  request(now: number, share?: Share): FetchRequest | undefined {
    const short = this.settings.concurrency - this.running - this.prefetched.size - this.#requested;
    const needed = Math.max(short, 0);
    const forGroup = this.running < this.settings.concurrency ? this.#wantedForGroup : 0;
    const ahead = Math.max(this.prefetchSize.ahead(now), 2 * forGroup);
    // Half at a time, so that one half runs while Redis fetches the other.
    const total = Math.min(short + ahead, needed + ahead / 2);
    const wanted = Math.ceil(share ? Math.min(total / share.sources, share.most) : total);
    if (wanted <= 0 || this.state !== "open") return undefined;
    this.#requested += wanted;
    this.#wantedForGroup = 0;
    return { queues: drawQueues((share ?? this.settings).queues, wanted), wanted, needed };
  }

  closeRequest(request: FetchRequest): void {
    this.#requested -= request.wanted;
  }

  /** Takes out the prefetched jobs that another worker could start sooner, newest first, to be requeued. */
  takeOverdue(tracker: ClaimTracker, now: number): Claim[] {
    if (this.prefetched.size + this.#refused.size === 0) return [];
    const refused = this.#refused.size > 0 ? this.#refused.evict(tracker, 0) : [];
    // Those behind them go too, or they would overtake them.
    if (refused.length > 0) return this.prefetched.evict(tracker, 0).concat(refused);
    const waited = now - this.prefetched.oldestClaimedAt();
    if (this.state === "quiet" || waited > Math.max(BLOCKED_MS, this.prefetchSize.patienceMs))
      return this.prefetched.evict(tracker, 0);
    return waited > this.prefetchSize.patienceMs
      ? this.prefetched.evict(tracker, this.settings.concurrency - this.running)
      : [];
  }

  /** Starts waiting jobs in the free slots. */
  fill(now: number): void {
    if (this.#isFilling) return;
    this.#isFilling = true;
    while (this.canStart && this.#context.mayStart(now)) {
      if (this.#dueGroups.length > 0) {
        this.running++;
        this.#dueGroups.shift()!();
      } else this.#start(this.prefetched.take(), now);
      if (this.canStart) now = performance.now();
    }
    this.#isFilling = false;
  }

  #start(claim: Claim, now: number): void {
    if (claim.interruption !== undefined) return;
    if (claim.mayBeLost(now) || !this.#context.take(claim)) return this.#refused.add(claim.queue, [claim]);
    claim.startedAt = now;
    this.running++;
    this.#context.run(claim, this);
  }

  release(claim: { startedAt: number }, now: number): void {
    this.running--;
    this.prefetchSize.recordRun(now - claim.startedAt);
    this.fill(now);
  }

  lend(room: number): void {
    this.#wantedForGroup = Math.min(room, this.#wantedForGroup + GROUP_GROWTH);
    this.running--;
    this.prefetchSize.recordRun(0);
    if (this.#isFilling) return;
    this.#context.requestTurn();
    this.fill(performance.now());
  }

  acquire(start: () => void): void {
    this.#dueGroups.push(start);
    this.fill(performance.now());
  }
}
