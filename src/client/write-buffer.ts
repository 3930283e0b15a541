/**
 * Gathers the enqueues of one turn of the event loop into one write, with no timer. It is bounded: when Redis
 * cannot keep up, enqueues are refused.
 */
import { deferred } from "../base/async.ts";
import { monotonicNow, setImmediate } from "../base/timers.ts";
import type { SerializedJob } from "../core/pending.ts";
import { EnqueueError, RedisError } from "../errors.ts";
import { isRefusal } from "../store/connection/failures.ts";
import type { Exceptions, Writer } from "./writer.ts";

const CHUNK_JOBS = 1000;
/** Below this, a second script costs Redis more than is won by sending two. */
const FEWEST_SCHEDULED_JOBS = 50;
const CHUNK_LENGTH = 1 << 20;
const CHUNKS_IN_FLIGHT = 8;
const MAX_WAITING_LENGTH = 256 << 20;
/** A chunk that has waited longer could not be given a full try within the 5 s that we promise. */
const PATIENCE_MS = 400;

/** Jobs that are written together. */
class Chunk {
  readonly jobs: SerializedJob[] = [];
  readonly exceptions: Exceptions = new Map();
  readonly openedAt = monotonicNow();
  readonly #done = deferred<Exceptions>();
  readonly written = this.#done.promise;
  length = 0;

  finish(): void {
    this.#done.resolve(this.exceptions);
  }
}

export class WriteBuffer {
  readonly #writer: Writer;
  readonly #waiting: Chunk[] = [];
  readonly #inFlight = new Set<Chunk>();
  #waitingLength = 0;
  #isScheduled = false;
  /**
   * Scheduled jobs cost Redis about as much as they cost us. Their chunks are cut at half of what was last
   * in flight, so that Redis stores one half while the callers of the other make their next.
   */
  #scheduledJobs = CHUNK_JOBS;

  constructor(writer: Writer) {
    this.#writer = writer;
  }

  requireRoom(): void {
    if (this.#waitingLength < MAX_WAITING_LENGTH) return;
    const cause = new Error(
      "256 MiB of jobs are already waiting to be written. Await enqueues before making more.",
    );
    throw new EnqueueError(cause, false);
  }

  /** Gives the chunk whose last job this now is. */
  add(job: SerializedJob): Chunk {
    let chunk = this.#waiting.at(-1);
    if (chunk === undefined || chunk.jobs.length === CHUNK_JOBS || chunk.length >= CHUNK_LENGTH) {
      this.#waiting.push((chunk = new Chunk()));
      this.#schedule();
    }
    chunk.jobs.push(job);
    chunk.length += job.text.length;
    this.#waitingLength += job.text.length;
    // If both halves left together, Redis would answer them together, and the two would never overlap.
    const isHalf = job.due !== undefined && chunk.jobs.length >= this.#scheduledJobs;
    if (isHalf && this.#inFlight.size < CHUNKS_IN_FLIGHT) this.#dispatch();
    return chunk;
  }

  /** Starts the waiting writes now, not later in the turn. */
  async flush(): Promise<void> {
    this.#dispatch();
    await Promise.all([...this.#inFlight, ...this.#waiting].map((chunk) => chunk.written));
  }

  /** A lone caller should not wait for the end of the turn; under load, the wait gathers more jobs. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    // Fake timers may replace process.nextTick and queueMicrotask, but not a promise.
    if (this.#inFlight.size === 0) void Promise.resolve().then(this.#dispatch);
    else setImmediate(this.#dispatch);
  }

  readonly #dispatch = (): void => {
    this.#isScheduled = false;
    while (this.#inFlight.size < CHUNKS_IN_FLIGHT && this.#waiting.length > 0) void this.#write(this.#next());
    let jobs = 0;
    for (const chunk of this.#inFlight) jobs += chunk.jobs.length;
    this.#scheduledJobs = Math.max(FEWEST_SCHEDULED_JOBS, Math.ceil(jobs / 2));
  };

  #next(): Chunk {
    const chunk = this.#waiting.shift()!;
    this.#waitingLength -= chunk.length;
    return chunk;
  }

  async #write(chunk: Chunk): Promise<void> {
    this.#inFlight.add(chunk);
    await this.#writer.write(chunk.jobs, chunk.exceptions);
    this.#inFlight.delete(chunk);
    chunk.finish();
    if (this.#waiting.length === 0) return;
    const outage = [...chunk.exceptions.values()].find((error) => error && !isRefusal(error));
    if (outage) this.#failOverdue(outage);
    this.#schedule();
  }

  #failOverdue(error: RedisError): void {
    const unsent = new RedisError(error.message, false, { cause: error });
    while (this.#waiting.length > 0 && monotonicNow() - this.#waiting[0]!.openedAt > PATIENCE_MS) {
      const overdue = this.#next();
      overdue.jobs.forEach((_, index) => overdue.exceptions.set(index, unsent));
      overdue.finish();
    }
  }
}
