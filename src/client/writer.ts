/**
 * Writes a chunk of jobs to Redis: to the partition that they need, or to any that answers. A job is sent again
 * only if that cannot store it twice.
 */
import { within } from "../base/async.ts";
import { monotonicNow } from "../base/timers.ts";
import type { SerializedJob } from "../core/pending.ts";
import { RedisError } from "../errors.ts";
import type { Lifecycle } from "../lifecycle/lifecycle.ts";
import { type Move, type MoveResults, NEW } from "../lifecycle/moves.ts";
import type { Keys } from "../protocol/keys.ts";
import { hasPriority } from "../protocol/priority.ts";
import type { SendOptions } from "../store/connection/connection.ts";
import { isReply, Unreached } from "../store/connection/failures.ts";
import { Pusher } from "../store/lists/push.ts";
import { type Bounds, boundsOf, bytesOf, mayBeAboutSize, type Size } from "../store/scripts/bounds.ts";
import type { Partition, Store } from "../store/store.ts";

/** By a job's index: null if it was declined, or why it was not confirmed. Stored jobs have no entry. */
export type Exceptions = Map<number, RedisError | null>;

/** Stores jobs, and notes in `exceptions` those that it did not. It never rejects. */
export interface Writer {
  write(jobs: readonly SerializedJob[], exceptions: Exceptions): Promise<void>;
}

/** Up to this many plain jobs go by script on a stale socket. For more, a round trip to check it costs less. */
const FEW_JOBS = 100;

/** Writes jobs to one partition, once, in requests that keep to its bounds. */
export class PartitionWriter implements Writer {
  readonly #partition: Partition;
  readonly #lifecycle: Lifecycle;
  readonly #pusher: Pusher;
  readonly #bounds: Bounds;

  constructor(partition: Partition, lifecycle: Lifecycle) {
    this.#lifecycle = lifecycle;
    this.#partition = partition;
    this.#pusher = new Pusher(partition);
    this.#bounds = boundsOf(partition.connection);
  }

  /** A bare push is the quickest, but only a script is safe to send again if the socket turns out to be dead. */
  write(jobs: readonly SerializedJob[], exceptions: Exceptions, options?: SendOptions): Promise<void> {
    const isByScript =
      (jobs.length <= FEW_JOBS && this.#partition.connection.isStale) || !this.#arePlain(jobs);
    return this.#write(jobs, exceptions, options, isByScript);
  }

  /** Whether a bare push is all that they need. */
  #arePlain(jobs: readonly SerializedJob[]): boolean {
    let marked: Move[] | undefined;
    for (const job of jobs) {
      if (job.due !== undefined || job.effects !== undefined || hasPriority(job.text)) return false;
      if (job.payload?.tq !== undefined) (marked ??= []).push(this.#moveOf(job));
    }
    return marked === undefined || this.#lifecycle.isUnobserved(this.#partition.keys, marked);
  }

  #moveOf({ payload: job, queue, text, due, effects }: SerializedJob): Move {
    const { keys } = this.#partition;
    return this.#lifecycle.move(keys, NEW, {
      cause: "enqueue",
      to: due === undefined ? "enqueued" : "scheduled",
      job,
      queue,
      due,
      text,
      effects: effects?.map((effect) => effect(keys)),
    });
  }

  async #write(
    jobs: readonly SerializedJob[],
    exceptions: Exceptions,
    options: SendOptions | undefined,
    isByScript: boolean,
  ): Promise<void> {
    const most = this.#bounds.size;
    const onFailure = async (error: RedisError, indexes: number[]): Promise<void> => {
      const some = indexes.map((index) => jobs[index]!);
      const needsNoScript = isByScript && isReply(error) && this.#arePlain(some);
      const mayGoSmaller = some.length > 1 && mayBeAboutSize(error) && this.#bounds.size.bytes < most.bytes;
      if (error.mayHaveRun || !(needsNoScript || mayGoSmaller)) {
        for (const index of indexes) exceptions.set(index, error);
        return;
      }
      const again: Exceptions = new Map();
      await this.#write(some, again, options, isByScript && !needsNoScript);
      for (const [at, exception] of again) exceptions.set(indexes[at]!, exception);
    };
    const requests = isByScript
      ? this.#sendScripts(jobs, exceptions, options, onFailure)
      : pushesOf(jobs, most).map(({ queue, texts, indexes }) =>
          this.#bounds
            .watch(this.#pusher.push(queue, texts, options))
            .catch((error: RedisError) => onFailure(error, indexes)),
        );
    for (const request of requests) await request;
  }

  #sendScripts(
    jobs: readonly SerializedJob[],
    exceptions: Exceptions,
    options: SendOptions | undefined,
    onFailure: (error: RedisError, indexes: number[]) => Promise<void>,
  ): Promise<void>[] {
    const partition = this.#partition;
    const { keys, receipts } = partition;
    const lifecycle = this.#lifecycle;
    const moves = jobs.map((job) => this.#moveOf(job));
    let end = 0;
    return lifecycle.split(partition, moves).map((batch) => {
      const start = end;
      end += batch.moves.length;
      return lifecycle.send(partition, batch, { ...options, receipts, addsJobs: true }).then(
        (results) => {
          results.statuses.forEach((status, at) => {
            if (status === "moved" && results.effectErrors.length === 0) return;
            const exception = exceptionOf(jobs[start + at]!, keys, results, at);
            if (exception !== undefined) exceptions.set(start + at, exception);
          });
        },
        (error: RedisError) =>
          onFailure(
            error,
            batch.moves.map((_, at) => start + at),
          ),
      );
    });
  }
}

/** What became of the job at `index`, as `Exceptions` records it. */
function exceptionOf(
  { jid, queue, due }: SerializedJob,
  keys: Keys,
  { statuses, effectErrors }: MoveResults,
  index: number,
): RedisError | null | undefined {
  const status = statuses[index];
  const effectError = effectErrors.find((error) => error.index === index)?.message;
  if (status === "blocked") {
    const reason = effectError ?? `the key ${due ? keys.schedule : keys.queue(queue)} has the wrong type`;
    return new RedisError(`In Redis, ${reason}.`, false);
  }
  if (status !== "moved") return null;
  if (effectError === undefined) return undefined;
  return new RedisError(
    `Job ${jid} is in Redis and will run, so do not enqueue it again. But Redis failed a step that goes with it, ` +
      `such as counting it in its batch: ${effectError}`,
    true,
  );
}

/** After this long no other partition is tried, so that the last try too ends within 5 s. */
const REROUTE_MS = 3250;
/** How long one partition gets to accept a connection. */
const CONNECT_MS = 1000;
const STEP_MS = 250;

/**
 * Writes jobs that may live on any partition: each write whole to one of them, so that it stays one round trip.
 * Jobs go on to another only if Redis surely did not store them.
 */
export class SpreadWriter implements Writer {
  readonly #store: Store;
  readonly #targets: { writer: PartitionWriter; writes: number }[];

  constructor(store: Store, lifecycle: Lifecycle) {
    this.#store = store;
    this.#targets = store.partitions.map((partition) => ({
      writer: new PartitionWriter(partition, lifecycle),
      writes: 0,
    }));
  }

  async write(jobs: readonly SerializedJob[], exceptions: Exceptions): Promise<void> {
    // Like a connection's deadlines, this does not count the time for which the event loop was blocked.
    let spentMs = 0;
    let left = jobs.map((_, index) => index);
    for (let partition: Partition | undefined = this.#choose(); partition !== undefined;) {
      const target = this.#targets[partition.index]!;
      const failures: Exceptions = new Map();
      const some = left.map((index) => jobs[index]!);
      const startedAt = monotonicNow();
      target.writes++;
      await target.writer.write(some, failures, { failFast: true, connectMs: CONNECT_MS, spentMs });
      target.writes--;
      if (spentMs > 0) for (const index of left) exceptions.delete(index);
      if (failures.size === 0) return;
      for (const [at, failure] of failures) exceptions.set(left[at]!, failure);
      left = left.filter((index) => exceptions.get(index) instanceof Unreached);
      if (left.length === 0 || [...failures.values()].some((failure) => failure?.mayHaveRun)) return;

      spentMs += Math.min(monotonicNow() - startedAt, CONNECT_MS);
      // The next partition is likely to be on the same node as this one, so the first to answer is taken.
      const answer = Promise.any(this.#store.partitions.map((each) => each.probe())).catch(() => undefined);
      for (partition = undefined; partition === undefined && spentMs < REROUTE_MS; spentMs += STEP_MS) {
        partition = await within(STEP_MS, answer);
      }
    }
  }

  /** Writes do not pile up on a partition that has stopped answering, before that is known. */
  #choose(): Partition {
    const writesOn = ({ index }: Partition): number => this.#targets[index]!.writes;
    let best = this.#store.partitionFor();
    for (let tries = 1; writesOn(best) > 0 && tries < this.#targets.length; tries++) {
      const next = this.#store.partitionFor();
      if (writesOn(next) < writesOn(best)) best = next;
    }
    return best;
  }
}

/** With a long write in parts, Redis stores one while the next is being encoded. */
const JOBS_PER_PUSH = 250;

interface Push {
  queue: string;
  texts: string[];
  indexes: number[];
  bytes: number;
}

function pushesOf(jobs: readonly SerializedJob[], most: Size): Push[] {
  const mostJobs = Math.min(JOBS_PER_PUSH, most.args);
  const pushes: Push[] = [];
  const lastByQueue = new Map<string, Push>();
  jobs.forEach(({ queue, text }, index) => {
    let push = lastByQueue.get(queue);
    const bytes = bytesOf(text);
    if (push === undefined || push.texts.length === mostJobs || push.bytes + bytes > most.bytes) {
      pushes.push((push = { queue, texts: [], indexes: [], bytes: 0 }));
      lastByQueue.set(queue, push);
    }
    push.texts.push(text);
    push.indexes.push(index);
    push.bytes += bytes;
  });
  return pushes;
}
