/**
 * A job that ignores its timeout runs on after it has left its worker's record. It keeps its key until its code has
 * stopped, so that the key's next job does not overlap it.
 */
import { deferred } from "../../plugin/index.ts";

/** One process's keyed runs that have ended and whose code has yet to stop. */
export class Overruns {
  readonly #runs = new Map<string, { hasKeptLock: boolean }>();
  readonly #held = new Set<Promise<void>>();

  /** Notes a run's end. Gives what to call when its code stops, with the way to free a lock that it has kept. */
  add(jid: string): (free: () => Promise<void>) => void {
    const run = { hasKeptLock: false };
    const { promise, resolve } = deferred();
    this.#runs.set(jid, run);
    this.#held.add(promise);
    const forget = (): void => {
      this.#held.delete(promise);
      resolve();
    };
    return (free) => {
      if (this.#runs.get(jid) === run) this.#runs.delete(jid);
      if (run.hasKeptLock) void free().finally(forget);
      else forget();
    };
  }

  /** Asked as a job's move is encoded: whether its lock is to stay. If so, it is freed when the code stops. */
  keepsLock(jid: string): boolean {
    const run = this.#runs.get(jid);
    return run !== undefined && (run.hasKeptLock = true);
  }

  /** Resolves when those that there are now have stopped. */
  stopped(): Promise<unknown> | undefined {
    return this.#held.size > 0 ? Promise.all(this.#held) : undefined;
  }
}
