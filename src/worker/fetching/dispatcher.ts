/**
 * The worker's loop. Each turn first lets the fetchers talk to Redis, and then lets the capsules start jobs.
 * Whatever changes the picture, such as a reply or a freed slot, requests another turn.
 */
import type { Partition } from "../../store/store.ts";
import type { Environment } from "../environment.ts";
import type { SharedClaims } from "../recovery/shared-claims.ts";
import type { Claim } from "../running/claim.ts";
import { Capsule } from "./capsule.ts";
import { Fetcher } from "./fetcher.ts";
import { PartitionScheduler } from "./partition-scheduler.ts";

/** How long quick jobs may keep the event loop before timers, signals and the host app get a turn. */
const SLICE_MS = 1;
const POLL_EVERY_MS = 1000;

interface DispatcherContext extends Environment {
  shared: SharedClaims;
  clockMemory: BigInt64Array;
  /** Subscribes to the notifications of pushes to a queue. */
  listen: (queue: string) => void;
  run: (claim: Claim, capsule: Capsule) => void;
}

export class Dispatcher {
  readonly #capsules: Capsule[];
  readonly #fetchers: Fetcher[];
  readonly #shared: SharedClaims;
  readonly #schedulers: Map<Capsule, PartitionScheduler> | undefined;
  /** Often enough to keep the lease, should its thread be cut off. */
  readonly #pollEveryMs: number;
  /** Until when jobs may start without yielding to the event loop. Unset if none has started since it turned. */
  #sliceEnd: number | undefined;
  #isTurnRequested = false;
  #state: "new" | "started" | "closed" = "new";
  /** How many crash suspects are having or awaiting their turn. */
  #pauses = 0;
  #pollTimer: NodeJS.Timeout | undefined;
  #requeueTimer: NodeJS.Timeout | undefined;
  #watchers: { isMet: () => boolean; resolve: () => void }[] = [];

  constructor(given: DispatcherContext) {
    const { settings, store, shared, run } = given;
    const capsules = settings.capsules.map(
      (capsule) =>
        new Capsule(capsule, {
          mayStart: this.#mayStart,
          take: ({ id }) => shared.take(id),
          requestTurn: this.requestTurn,
          run,
        }),
    );
    if (store.partitions.length > 1)
      this.#schedulers = new Map(capsules.map((capsule) => [capsule, new PartitionScheduler(capsule)]));
    const context = {
      ...given,
      capsules,
      onChange: this.requestTurn,
      onExchanged: (): void => {
        // A few jobs start at once. Before a large batch, the next exchange is sent.
        if (capsules.every(({ prefetched, settings }) => prefetched.size <= settings.concurrency))
          this.#fill();
        else if (this.#state === "started" && this.#schedulers === undefined) this.#fetchers[0]!.turn();
        this.requestTurn();
      },
      schedulers: this.#schedulers,
    };
    this.#pollEveryMs = Math.min(POLL_EVERY_MS, settings.leaseMs / 4);
    this.#shared = shared;
    this.#capsules = [...capsules];
    this.#fetchers = store.partitions.map((partition) => new Fetcher(partition, context));
  }

  /** `onPoll` is called at each poll that goes to Redis. */
  start(onPoll: () => void): void {
    this.#pollTimer = setInterval(() => {
      this.#shared.notePulse();
      // An idle worker sends nothing here: the poller checks its queues for it.
      if (this.#fetchers.every(({ isIdle }) => isIdle)) return;
      for (const fetcher of this.#fetchers) fetcher.poll();
      onPoll();
    }, this.#pollEveryMs).unref();
    if (this.#state === "new") this.#state = "started";
    this.requestTurn();
  }

  fetcherOf(partition: Partition): Fetcher {
    return this.#fetchers.find(({ tracker }) => tracker.partition === partition)!;
  }

  /** Stops claiming and starting, and gives back what has not started. */
  quiet(): void {
    this.#setCapsules("quiet");
    for (const { queues } of this.#fetchers) queues.waker.close();
    this.requestTurn();
  }

  get isQuiet(): boolean {
    return this.#capsules[0]!.state === "quiet";
  }

  /** Stops claiming and starting until the function that it gives is called. */
  pause(): () => void {
    this.#pauses++;
    this.#setCapsules("paused");
    return () => {
      if (--this.#pauses === 0) this.#setCapsules("open");
      this.requestTurn();
    };
  }

  #setCapsules(state: Capsule["state"]): void {
    if (!this.isQuiet) for (const capsule of this.#capsules) capsule.state = state;
  }

  close(): void {
    this.#state = "closed";
    clearInterval(this.#pollTimer);
    clearTimeout(this.#requeueTimer);
  }

  /** The jobs that take up a slot or are in a group, each partition's oldest first. */
  running(): Claim[] {
    return this.#fetchers.flatMap(({ tracker }) => tracker.held.list()).filter(({ isActive }) => isActive);
  }

  get hasUnsettled(): boolean {
    return this.#fetchers.some(({ tracker }) => tracker.hasUnsettled);
  }

  /** How many slots are taken. */
  get busy(): number {
    return this.#capsules.reduce((sum, { running }) => sum + running, 0);
  }

  /** Resolves when no job is running. */
  idle(): Promise<void> {
    return this.#until(() => this.#capsules.every(({ running }) => running === 0));
  }

  /** Resolves when Redis has confirmed the end of every job but those still running. */
  settled(): Promise<void> {
    return this.#until(
      () => this.#fetchers.every(({ isInSync, isStalled }) => isInSync || isStalled) && !this.hasUnsettled,
    );
  }

  readonly requestTurn = (): void => {
    if (this.#isTurnRequested) return;
    this.#isTurnRequested = true;
    setImmediate(this.#turn);
  };

  readonly #turn = (): void => {
    this.#isTurnRequested = false;
    if (this.#state !== "started") return;
    if (this.#schedulers !== undefined) {
      // Free slots go to the partition that has waited longest.
      this.#fetchers.sort((a, b) => a.askedAt - b.askedAt);
      for (const scheduler of this.#schedulers.values()) scheduler.plan(this.#fetchers);
    } else this.#claimOnWake();
    for (const fetcher of this.#fetchers) fetcher.turn();
    if (this.#watchers.length > 0) this.#notifyWatchers();
    if (this.#capsules.some(({ canStart }) => canStart)) {
      // The Redis client may write in an immediate of its own. Going after it lets Redis work while the jobs run.
      this.#sliceEnd = 0;
      setImmediate(this.#nextSlice);
    } else {
      this.#sliceEnd = undefined;
      this.#requeueLater();
    }
  };

  readonly #nextSlice = (): void => {
    this.#sliceEnd = undefined;
    this.#fill();
  };

  readonly #mayStart = (now: number): boolean => {
    if (this.#sliceEnd === undefined) {
      this.#sliceEnd = now + SLICE_MS;
      this.requestTurn();
    }
    return now < this.#sliceEnd;
  };

  #fill(): void {
    // Each capsule gets to go first in turn.
    if (this.#capsules.length > 1) this.#capsules.push(this.#capsules.shift()!);
    for (const capsule of this.#capsules) capsule.fill(performance.now());
  }

  /** Only while no job is running, since one may block the event loop. Among partitions, the scheduler chooses. */
  #claimOnWake(): void {
    const isIdle = ({ state, running, prefetched }: Capsule): boolean =>
      state === "open" && running + prefetched.size === 0;
    if (this.#capsules.every(isIdle))
      for (const capsule of this.#capsules) this.#fetchers[0]!.claimOnWake(capsule);
  }

  /** Jobs are waiting and every slot is taken: come back to give them up if that lasts. */
  #requeueLater(): void {
    const capsule = this.#capsules.find(({ prefetched }) => prefetched.size > 0);
    if (capsule === undefined || this.#requeueTimer !== undefined) return;
    this.#requeueTimer = setTimeout(() => {
      this.#requeueTimer = undefined;
      this.requestTurn();
    }, capsule.prefetchSize.patienceMs / 2);
  }

  #until(isMet: () => boolean): Promise<void> {
    this.requestTurn();
    return new Promise((resolve) => this.#watchers.push({ isMet, resolve }));
  }

  #notifyWatchers(): void {
    const met = this.#watchers.filter(({ isMet }) => isMet());
    this.#watchers = this.#watchers.filter((watcher) => !met.includes(watcher));
    for (const { resolve } of met) resolve();
  }
}
