/**
 * Tells a fetcher when an empty queue gets a job. The first few queues each have a connection that blocks on them,
 * which any producer wakes. The rest are notified by tandemq's producers, and found by the poll otherwise.
 */
import type { Connection } from "../../store/connection/connection.ts";
import { isReply } from "../../store/connection/failures.ts";
import type { Partition } from "../../store/store.ts";
import { waitForJob } from "../../store/fetching/wake.ts";
import type { CapsuleSettings } from "../options.ts";

/** With those for exchanges, the lease, enqueues and results, a process has at most 8 connections a partition. */
const MAX_CONNECTIONS = 4;

/** The queues that get no connection of their own. Each capsule's first queue has one before any second does. */
export function notifiedQueues(capsules: readonly CapsuleSettings[]): string[] {
  const ranked = capsules.flatMap(({ queues }) => queues.map(({ name }, rank) => ({ name, rank })));
  return [...new Set(ranked.sort((a, b) => a.rank - b.rank).map(({ name }) => name))].slice(MAX_CONNECTIONS);
}

interface Watch {
  readonly connection: Connection;
  isWaiting: boolean;
  /** A claim that is queued behind the wait. It tells whether it left the queue empty. */
  claiming?: Promise<boolean>;
}

export class Waker {
  /** It is "failed" from a failed wait until the fetcher's next poll, which finds any job and waits again. */
  state: "watching" | "failed" | "closed" = "watching";
  readonly #partition: Partition;
  readonly #onJob: (queue: string) => void;
  readonly #watches = new Map<string, Watch>();
  readonly #listen: (queue: string) => void;
  readonly #withoutConnection: ReadonlySet<string>;
  /** For each queue that relies on notifications: whether we wait for one, or one has come since the last exchange began. */
  readonly #notified: Map<string, "idle" | "waiting" | "notified">;

  /** `listen` asks for a further queue's notifications. */
  constructor(
    partition: Partition,
    notified: readonly string[],
    listen: (queue: string) => void,
    onJob: (queue: string) => void,
  ) {
    this.#partition = partition;
    this.#withoutConnection = new Set(notified);
    this.#notified = new Map(notified.map((queue) => [queue, "idle"]));
    this.#listen = listen;
    this.#onJob = onJob;
  }

  watch(queue: string): void {
    if (this.state === "closed") return;
    const state = this.#notified.get(queue);
    if (state !== undefined) this.#notified.set(queue, "waiting");
    // The notification came on another connection, and may have overtaken the reply that found no job.
    if (state === "notified") queueMicrotask(() => this.notify(queue));
    if (this.#withoutConnection.has(queue)) return;
    let watch = this.#watches.get(queue);
    if (watch?.isWaiting) return;
    watch ??= { connection: this.#partition.newConnection(), isWaiting: false };
    this.#watches.set(queue, watch);
    void this.#wait(queue, watch);
  }

  /** A producer says that it has pushed to a queue. */
  notify(queue: string): void {
    const state = this.#notified.get(queue);
    if (state === undefined || this.state === "closed") return;
    this.#notified.set(queue, "notified");
    if (state === "waiting") this.#onJob(queue);
  }

  /** An exchange is beginning. If it finds a queue empty, that is later news than any notification so far. */
  noteExchange(): void {
    for (const [queue, state] of this.#notified) if (state === "notified") this.#notified.set(queue, "idle");
  }

  /** Whether a push by anyone would be noticed. */
  isWatching(queue: string): boolean {
    return this.#watches.get(queue)?.isWaiting ?? false;
  }

  /** Queues a claim behind a queue's wait, unless one is there. `claim` must not reject. */
  claimOnWake(queue: string, claim: (connection: Connection) => Promise<boolean>): void {
    const watch = this.#watches.get(queue);
    if (this.state !== "closed" && watch?.isWaiting) watch.claiming ??= claim(watch.connection);
  }

  /** Cuts off any claim that is queued behind a wait, so that its reply is never heard. */
  cancelClaims(): void {
    for (const { connection, claiming } of this.#watches.values()) if (claiming) connection.close();
  }

  clearFailure(): void {
    if (this.state === "failed") this.state = "watching";
  }

  close(): void {
    this.state = "closed";
    for (const { connection } of this.#watches.values()) connection.close();
  }

  async #wait(queue: string, watch: Watch): Promise<void> {
    watch.isWaiting = true;
    const hasJob = await waitForJob(watch.connection, this.#partition.keys.queue(queue)).catch(
      (error: unknown) => this.#onFailure(queue, error),
    );
    if (hasJob !== undefined) this.#notified.delete(queue);
    // The job claimed on waking is the oldest, so it must be accepted before any later claim is made.
    const isEmptied = watch.claiming !== undefined && (await watch.claiming);
    watch.claiming = undefined;
    watch.isWaiting = false;
    if (hasJob && !isEmptied) this.#onJob(queue);
    else if (hasJob !== undefined) this.watch(queue);
    else if (this.state !== "closed") this.state = "failed";
  }

  /** A full Redis refuses to block, so until it does again the queue relies on notifications. */
  #onFailure(queue: string, error: unknown): undefined {
    if (isReply(error, "NOPERM")) this.#partition.onFault((error as Error).message);
    if (!isReply(error) || this.#notified.has(queue)) return;
    this.#notified.set(queue, "waiting");
    this.#listen(queue);
  }
}
