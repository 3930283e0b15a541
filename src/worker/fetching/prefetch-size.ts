/**
 * Decides how many jobs to claim beyond the free slots: as many as have lately been finished in the time that it
 * takes to get more. Slow jobs therefore are never prefetched.
 */

const MAX_AHEAD = 3000;
const MAX_AHEAD_WITH_MOVES = 800;
/** Without it, the fixed cost of an exchange shows, and a process that has to wait for a core forgets its pace. */
const EXTRA_WINDOW_MS = 3;
const MAX_HORIZON_MS = 100;
/** Below this, jobs are too slow for the few that could be claimed ahead to be worth holding. */
const LEAST_USEFUL_AHEAD = 12;
const LOWEST_CEILING = 256;

export class PrefetchSize {
  readonly #concurrency: number;
  #roundTripMs = 1;
  /** Recent runs and their total time. Both decay exponentially over the window. */
  #runs = 0;
  #runMs = 0;
  #newRuns = 0;
  #newRunMs = 0;
  #updatedAt = 0;
  #ceiling = MAX_AHEAD;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
  }

  /** How long a claimed job may wait for a slot before it is given back. */
  get patienceMs(): number {
    return 2 * this.#windowMs + 2;
  }

  /** How far back "lately" goes. */
  get #windowMs(): number {
    return this.#horizonMs + EXTRA_WINDOW_MS;
  }

  /** How long it may take to get more. */
  get #horizonMs(): number {
    return Math.min(2 * this.#roundTripMs + 1, MAX_HORIZON_MS);
  }

  recordRun(ms: number): void {
    this.#newRuns++;
    this.#newRunMs += ms;
  }

  /** It falls at once but rises slowly, so that a blocked event loop is not taken for a slow network. */
  recordRoundTrip(ms: number): void {
    this.#roundTripMs = Math.min(ms, this.#roundTripMs * 1.25 + 0.05);
    this.#ceiling = Math.min(this.#ceiling * 1.01, MAX_AHEAD);
  }

  /**
   * No more than `held` jobs could be had at once, as when each needs a key of its own. Asking for more would get them
   * all in one exchange and none in the next, so Redis and the worker would take turns. The ceiling rises again slowly.
   */
  recordCeiling(held: number): void {
    this.#ceiling = Math.min(Math.max(0.9 * held, LOWEST_CEILING), MAX_AHEAD);
  }

  /** An exchange made this many moves. A job that ends with one stays in memory until then, so fewer are held. */
  recordMoves(count: number): void {
    if (2 * count > MAX_AHEAD_WITH_MOVES) this.#ceiling = Math.min(this.#ceiling, MAX_AHEAD_WITH_MOVES);
  }

  ahead(now: number): number {
    const fade = Math.exp((this.#updatedAt - now) / this.#windowMs);
    this.#runs = this.#runs * fade + this.#newRuns;
    this.#runMs = this.#runMs * fade + this.#newRunMs;
    this.#newRuns = this.#newRunMs = 0;
    this.#updatedAt = now;
    if (this.#runs < 1) return 0;
    // A burst of slow jobs that end together must not look like a high rate.
    const capacity = (this.#concurrency * this.#horizonMs * this.#runs) / this.#runMs;
    return capacity < LEAST_USEFUL_AHEAD ? 0 : Math.floor(Math.min(this.#runs, capacity, this.#ceiling));
  }
}
