/**
 * A worker's traffic in jobs with one partition. Each exchange is one round trip that settles the jobs which have
 * ended and claims the next ones, for all capsules at once. After a failure, the fetcher reconciles its in-flight
 * tracker with Redis before it claims again.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { toError } from "../../base/thrown.ts";
import { RedisError } from "../../errors.ts";
import { exchange, type ExchangeResult, type FetchRequest } from "../../lifecycle/exchange.ts";
import { priorityOf } from "../../protocol/priority.ts";
import type { Connection } from "../../store/connection/connection.ts";
import { isReply } from "../../store/connection/failures.ts";
import { boundsOf, mayBeAboutSize } from "../../store/scripts/bounds.ts";
import type { Partition } from "../../store/store.ts";
import type { SharedClaims } from "../recovery/shared-claims.ts";
import type { Claim } from "../running/claim.ts";
import type { Capsule } from "./capsule.ts";
import { InFlightTracker, type TrackerContext } from "./in-flight-tracker.ts";
import type { PartitionScheduler, PartitionView } from "./partition-scheduler.ts";
import { QueueMonitor } from "./queue-monitor.ts";
import { SettleDelay } from "./settle-delay.ts";
import { WakeClaims } from "./wake-claims.ts";
import { notifiedQueues, Waker } from "./waker.ts";

const RETRY_MS = 100;
/** How long a partition may keep slots waiting for its jobs before they go to the others. */
const STALL_MS = 500;

interface FetcherContext extends TrackerContext {
  capsules: readonly Capsule[];
  shared: SharedClaims;
  listen: (queue: string) => void;
  /** Only where there are several partitions. */
  schedulers: ReadonlyMap<Capsule, PartitionScheduler> | undefined;
  /** An exchange has ended, with or without jobs. */
  onExchanged(): void;
}

interface CapsuleRequest extends FetchRequest {
  capsule: Capsule;
}

/**
 * One exchange is under way at a time. Only where there are several partitions does a fetcher stall, so that the
 * others need not wait for it.
 *
 *     idle <-> exchanging -> stalled <-> down
 *
 * "stalled" is an exchange that is slow, has failed or follows a failure; "down" is the time between two such. A
 * success leads back to "idle", and a broken connection from there straight to "down".
 */
type State = "idle" | "exchanging" | "stalled" | "down";

/**
 * Every exchange compares the in-flight tracker with Redis's record, by its size and its own serial number. "compare"
 * is reason enough to make one. So is "reconcile", which also reads the whole record, since the two may differ. Nothing
 * is claimed until it has.
 */
type Check = "none" | "compare" | "reconcile";

export class Fetcher implements PartitionView {
  readonly tracker: InFlightTracker;
  readonly queues: QueueMonitor;
  /** When it was last asked for jobs. */
  askedAt = 0;
  readonly #context: FetcherContext;
  readonly #wakeClaims: WakeClaims;
  readonly #settleDelay: SettleDelay;
  #state: State = "idle";
  #nextCheck: Check = "none";
  /** The requests under way, while they count against their capsules' slots. */
  #open: readonly CapsuleRequest[] = [];
  #exchanges = 0;
  #hasRenewed = false;
  /** Prioritized jobs that were announced during an exchange, whose reply may be from before they came. */
  readonly #announced: [queue: string, priority: number][] = [];

  constructor(partition: Partition, context: FetcherContext) {
    const { settings, capsules, listen } = (this.#context = context);
    const waker = new Waker(partition, notifiedQueues(settings.capsules), listen, (queue) => {
      this.queues.noteJobs(queue);
      if (context.schedulers === undefined) this.turn();
      else context.onChange();
    });
    this.tracker = new InFlightTracker(partition, context);
    this.queues = new QueueMonitor(capsules, waker);
    this.#wakeClaims = new WakeClaims(this.tracker, context);
    this.#settleDelay = new SettleDelay(() => context.onChange());
    partition.connection.onTrouble = (reason) => {
      this.#compareSoon();
      this.#stall();
      context.outage.failed(this, reason);
    };
  }

  get isStalled(): boolean {
    return this.#state === "stalled" || this.#state === "down";
  }

  get #isExchanging(): boolean {
    return this.#state === "exchanging" || this.#state === "stalled";
  }

  /** Whether the in-flight tracker is known to match Redis's record. */
  get isInSync(): boolean {
    return !this.#isExchanging && this.#nextCheck !== "reconcile";
  }

  /** Whether it holds no job, and would be woken for one. */
  get isIdle(): boolean {
    return this.tracker.size === 0 && this.queues.waker.state !== "failed";
  }

  canFetch(capsule: Capsule): boolean {
    return this.isInSync && this.queues.mayHaveJobs.has(capsule);
  }

  /** Makes the next turn go to Redis even with no cause: for a missed wake, a resumed queue or a lost lease. */
  poll(): void {
    this.#compareSoon();
    this.queues.reset();
    this.#context.onChange();
  }

  /** The lease thread has renewed. It may have found jobs that a late command claimed, or a failover brought back. */
  noteRenewal(isHolding: boolean): void {
    // The thread subscribes just before its first renewal, so we heard of no push before then.
    if (!this.#hasRenewed || (isHolding && this.tracker.size === 0)) this.poll();
    this.#hasRenewed = true;
  }

  /** A queue's sorted set has a job of this priority, and had none before. No blocked connection sees that. */
  notePrioritized(queue: string, priority: number): void {
    if (this.#isExchanging) this.#announced.push([queue, priority]);
    this.queues.noteJobs(queue, priority);
    this.#context.onChange();
  }

  /** Returns a job that has not started to its queue, where this worker too may find it again. */
  requeue(claim: Claim): void {
    this.tracker.requeue(claim);
    this.queues.noteJobs(claim.queue, priorityOf(claim.bytes));
  }

  /** Has Redis hand over the next job of a capsule's empty queues in the same reply as the wake. */
  claimOnWake(capsule: Capsule): void {
    if (!this.isInSync) return;
    for (const { name } of capsule.settings.queues)
      this.queues.waker.claimOnWake(name, (connection) => this.#receiveOnWake(connection, capsule, name));
  }

  /** Starts an exchange, if there is anything to settle or any job to want. */
  turn(): void {
    if (this.#isExchanging) return this.tracker.encodeAhead();
    const now = performance.now();
    const requests: CapsuleRequest[] = [];
    for (const capsule of this.#context.capsules) {
      // Jobs go back only between exchanges: otherwise newer claims could overtake them.
      const scheduler = this.#context.schedulers?.get(capsule);
      for (const claim of capsule.takeOverdue(this.tracker, now)) {
        this.requeue(claim);
        scheduler?.count(claim.queue, -1);
      }
      if (!this.canFetch(capsule)) continue;
      const request = scheduler ? scheduler.request(this, now) : capsule.request(now);
      if (request !== undefined) requests.push({ capsule, ...request });
    }
    if (requests.length > 0) this.askedAt = now;
    const isQuiet = this.#context.capsules[0]!.state === "quiet";
    if (
      requests.length > 0 ||
      this.#nextCheck !== "none" ||
      this.#settleDelay.isDue(this.tracker, isQuiet, now)
    )
      void this.#work(requests, now);
  }

  #compareSoon(): void {
    if (this.#nextCheck === "none") this.#nextCheck = "compare";
  }

  async #work(requests: CapsuleRequest[], sentAt: number): Promise<void> {
    const { outage } = this.#context;
    const check = this.#nextCheck;
    this.#nextCheck = "none";
    this.#state = this.isStalled ? "stalled" : "exchanging";
    this.#open = requests;
    this.queues.waker.noteExchange();
    this.#settleDelay.exchangedAt = sentAt;
    // The immediate lets a reply be read first, should it be this process that was held up.
    const watchdog =
      this.#context.schedulers &&
      setTimeout(() => setImmediate(() => this.#open === requests && this.#stall()), STALL_MS);
    try {
      const matches = await this.#exchange(requests, sentAt, check);
      if (!matches || check === "reconcile") {
        this.queues.waker.cancelClaims();
        await this.tracker.reconcile();
      }
      outage.succeeded(this);
      this.#state = "idle";
    } catch (error) {
      this.#closeRequests();
      this.#stall();
      this.#nextCheck = "reconcile";
      outage.failed(this, toError(error).message);
      await sleep(RETRY_MS, undefined, { ref: false });
      this.#state = this.isStalled ? "down" : "idle";
    }
    clearTimeout(watchdog);
    while (this.#announced.length > 0) this.queues.noteJobs(...this.#announced.pop()!);
    this.#context.onExchanged();
  }

  /** Lets the other partitions carry on. Should the jobs still arrive, they wait for a slot or are given back. */
  #stall(): void {
    if (this.#context.schedulers === undefined) return;
    this.#state = this.#isExchanging ? "stalled" : "down";
    this.#closeRequests();
    this.#context.onChange();
  }

  #closeRequests(): void {
    for (const request of this.#open) request.capsule.closeRequest(request);
    this.#open = [];
  }

  /** Tells whether Redis's record matched the in-flight tracker afterwards. */
  async #exchange(wanted: CapsuleRequest[], sentAt: number, check: Check): Promise<boolean> {
    const { tracker } = this;
    const { identity, settings, shared, runtime } = this.#context;
    const most = boundsOf(tracker.partition.connection).size;
    const settlement = tracker.takeChanges({
      args: most.args - wanted.reduce((sum, { queues }) => sum + 2 * queues.length, 0),
      bytes: most.bytes,
    });
    // A claim must not overtake jobs that have yet to be given back. The capsules take turns at being first,
    // since the first may fill the reply.
    const turn = this.#exchanges++ % (wanted.length || 1);
    const requests = !settlement.isWhole
      ? []
      : turn === 0
        ? wanted
        : [...wanted.slice(turn), ...wanted.slice(0, turn)];
    const firstId = shared.reserve(requests.reduce((count, request) => count + request.wanted, 0));
    const wakeClaims = [...this.#wakeClaims.open];
    let result: ExchangeResult;
    try {
      result = await exchange(runtime.lifecycle, tracker.partition, {
        identity,
        leaseMs: settings.leaseMs,
        parts: settlement.parts.map(({ call }) => call),
        serial: this.#exchanges,
        size: check === "reconcile" ? undefined : tracker.size,
        requests,
        firstId,
        leftOut: wakeClaims.map(({ field }) => field),
      });
    } catch (error) {
      tracker.restore(settlement, mayHaveChanged(error));
      if (mayBeAboutSize(error)) tracker.postponeOversized(settlement, most);
      throw error;
    }
    this.#closeRequests();
    tracker.confirm(settlement, result.moved);
    const moves = settlement.parts.reduce((sum, part) => sum + part.moves.length, 0);
    for (const { capsule } of requests) capsule.prefetchSize.recordMoves(moves);
    this.#accept(requests, result, firstId, sentAt);
    tracker.lease.confirm(sentAt);
    if (!this.#wakeClaims.noteFound(wakeClaims, result.found)) this.#compareSoon();
    const arrived = wakeClaims.filter(({ hasArrived }) => hasArrived).length;
    return result.isNext && result.held === tracker.size - arrived && !tracker.lease.isTooOld(sentAt);
  }

  async #receiveOnWake(connection: Connection, capsule: Capsule, queue: string): Promise<boolean> {
    try {
      return await this.#wakeClaims.send(connection, capsule, queue, (claim) => {
        capsule.prefetched.add(queue, [claim]);
        this.#context.onExchanged();
      });
    } catch (error) {
      if (!isReply(error)) this.#nextCheck = "reconcile";
      return false;
    } finally {
      this.#context.onChange();
    }
  }

  /** Hands the claimed jobs to their capsules. */
  #accept(requests: CapsuleRequest[], { claims }: ExchangeResult, id: number, sentAt: number): void {
    const { tracker } = this;
    const { schedulers, shared, outage } = this.#context;
    const now = performance.now();
    requests.forEach(({ capsule, queues }, index) => {
      const { states, runs, isThin } = claims[index]!;
      if (runs.length > 0) shared.noteClaims();
      capsule.prefetchSize.recordRoundTrip(now - sentAt);
      for (const { queue, jobs } of runs) {
        const { name } = queues[queue]!;
        capsule.prefetched.add(
          name,
          jobs.map((bytes) => tracker.add(id++, name, bytes, sentAt, now)),
        );
        schedulers?.get(capsule)!.count(name, jobs.length);
      }
      if (isThin) capsule.prefetchSize.recordCeiling(tracker.size * this.#context.store.partitions.length);
      this.queues.update(capsule, queues, claims[index]!, schedulers !== undefined);
      queues.forEach(({ name }, at) => {
        if (states[at] === "blocked") outage.wrongType(tracker.partition.keys.queue(name));
      });
    });
  }
}

/** A script that Redis answered with an error may have got halfway. */
function mayHaveChanged(error: unknown): boolean {
  return !(error instanceof RedisError) || error.mayHaveRun || isReply(error);
}
