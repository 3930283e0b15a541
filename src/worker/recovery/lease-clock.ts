/**
 * Tells whether the process's lease on a partition may have run out unnoticed, as when the process was frozen. A job
 * that was claimed before such a gap may since have been recovered by another worker. Both threads note their
 * renewals in shared memory, so that a blocked event loop is not taken for a gap.
 */

/** When the latest renewal was sent, and the latest that followed a gap. */
const [CONFIRMED, RESUMED, SLOTS] = [0, 1, 2];

/** Turns this thread's `performance.now()` into a clock that all threads share. */
const ORIGIN_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

function sharedTime(time: number): number {
  return Math.floor(time + ORIGIN_MS);
}

export class LeaseClock {
  readonly #memory: BigInt64Array;
  readonly #trustMs: number;
  /** Copies of the memory, which spare each job a read of it. */
  #confirmedAt = -Infinity;
  #resumedAt = 0;

  constructor(memory: BigInt64Array, partition: number, leaseMs: number) {
    this.#memory = memory.subarray(SLOTS * partition, SLOTS * (partition + 1));
    this.#trustMs = leaseMs * 0.75;
  }

  static memoryFor(partitions: number): BigInt64Array {
    return new BigInt64Array(new SharedArrayBuffer(8 * SLOTS * partitions));
  }

  /** Redis renewed the lease for a request that was sent at this time. */
  confirm(sentAt: number): void {
    if (this.mayHaveLapsedSince(Infinity, performance.now())) this.#raise(RESUMED, sentAt);
    this.#raise(CONFIRMED, sentAt);
  }

  /** Whether a renewal from this time can no longer be relied on. */
  isTooOld(time: number): boolean {
    return performance.now() - time > this.#trustMs;
  }

  mayHaveLapsedSince(time: number, now: number): boolean {
    if (sharedTime(now) - this.#confirmedAt > this.#trustMs) {
      // In the opposite order to `confirm`, so that a renewal is never seen without the gap before it.
      this.#confirmedAt = Number(Atomics.load(this.#memory, CONFIRMED));
      this.#resumedAt = Number(Atomics.load(this.#memory, RESUMED));
      if (sharedTime(now) - this.#confirmedAt > this.#trustMs) return true;
    }
    return sharedTime(time) < this.#resumedAt;
  }

  /** The other thread may write a later time meanwhile. */
  #raise(slot: number, time: number): void {
    const value = BigInt(sharedTime(time));
    for (let old; (old = Atomics.load(this.#memory, slot)) < value;)
      Atomics.compareExchange(this.#memory, slot, old, value);
  }
}
