/**
 * A run's calls, sleeps and receives. It reads the job's inbox and Redis's clock, ends the waits that they end, and
 * has the job suspended once its code can do nothing else.
 */
import {
  after,
  editMembers,
  errorFields,
  ignore,
  isStopping,
  type JobCall,
  runScript,
} from "../../plugin/index.ts";
import { Children } from "./children.ts";
import { delivery, writeArrival } from "./inbox.ts";
import { openingOf } from "./journal.ts";
import { NEVER_MS, stepKeys } from "./names.ts";
import type { Outcomes } from "./outcomes.ts";
import { type Host, type Step, wrapped } from "./step.ts";
import suspend from "./suspend.lua";
import { type Ended, Waits } from "./waits.ts";

/**
 * A replay costs in proportion to the steps, so a long job that was resumed for each child would take quadratic
 * time. For every so many steps it therefore stays a millisecond longer before it is suspended, and then leaves
 * five between two replays.
 */
const STEPS_PER_MS = 50;

export class Waiter {
  /** How many children are being enqueued. */
  enqueuing = 0;
  readonly #host: Host;
  readonly #outcomes: Outcomes;
  readonly #waits = new Waits<Step>();
  #children: Children | undefined;
  #reading: Promise<void> | undefined;
  /** Whether the inbox or Redis's clock needs reading again. */
  #isStale: boolean;
  /** How many waits are being written. No other ends meanwhile, since one of these may have ended first. */
  #newWaits = 0;
  /** Since when the code has only waited, and how many outcomes it had been given by then. */
  #idle = { since: 0, given: -1 };
  #timer: NodeJS.Timeout | undefined;

  constructor(host: Host, outcomes: Outcomes) {
    const { run, journal, context } = (this.#host = host);
    const { jid } = run.job;
    this.#outcomes = outcomes;
    this.#isStale = journal.isNew;
    context.listeners.set(jid, this);
    run.watch({
      onAbort: () => outcomes.turns.request(),
      onEnd: () => {
        clearTimeout(this.#timer);
        if (context.listeners.get(jid) === this) context.listeners.delete(jid);
      },
    });
  }

  get hasWaits(): boolean {
    return this.#waits.size > 0;
  }

  /** Reads what earlier runs have written, and all that has arrived. */
  async load(): Promise<void> {
    this.#waits.absorb(await this.#host.journal.load(), this.#host.context.runtime);
  }

  /** Something may have arrived. */
  poll(): void {
    this.#isStale = true;
    this.#outcomes.turns.request();
  }

  async call(step: Step, call: JobCall): Promise<void> {
    const { context, run, journal } = this.#host;
    const { entry } = step;
    if (!entry.child?.isEnqueued) {
      this.#children ??= new Children(context.runtime, run, journal);
      this.enqueuing++;
      const fate = await this.#children.enqueue(entry, call).finally(() => this.enqueuing--);
      if (fate === "lost") return;
      if (fate === "declined") {
        entry.value = context.records.declined;
        return this.#record(step);
      }
    }
    this.#waits.add(step);
  }

  /** `until` gives the deadline, if there is one, from Redis's time. */
  async wait(step: Step, until?: (now: number) => number): Promise<void> {
    const { journal } = this.#host;
    const { entry } = step;
    if (journal.get(entry.name) === undefined) {
      this.#newWaits++;
      if (until !== undefined) {
        await this.#read();
        entry.until = Math.min(until(this.#waits.readAt), NEVER_MS);
      }
      if (!(await journal.write(entry))) return;
      this.#newWaits--;
    }
    this.#waits.add(step);
  }

  /** Called whenever the code has done what it can. `isBusy` tells whether any work of the run is under way. */
  attend(isBusy: () => boolean): void {
    const [host, waits] = [this.#host, this.#waits];
    clearTimeout(this.#timer);
    if (waits.size === 0 || this.#newWaits > 0) return;
    for (const ended of waits.takeEnded()) host.track(this.#end(ended));
    if (waits.size === 0 || this.#reading !== undefined) return;
    if (this.#isStale || waits.dueInMs <= 0) return host.track(this.#read());
    const stayMs = isBusy() ? Infinity : this.#stayMs();
    if (stayMs <= 0) return this.#suspend();
    this.#timer = after(Math.min(waits.dueInMs, stayMs), () => this.#outcomes.turns.request());
  }

  /**
   * The code went on after the job was suspended, so it had been awaiting something other than a step, as it may
   * after a race whose loser is still open. The job is resumed, and from now on stays for longer than that took.
   */
  resumeSoon(): void {
    const { context, run, journal } = this.#host;
    const lingerMs = Math.ceil(2 * (performance.now() - this.#idle.since) + 50);
    const item = writeArrival("linger", "", String(lingerMs));
    // The worker's own connection may have closed since.
    const { connection, keys } = context.runtime.store.partitions[run.partition.index]!;
    runScript(connection, delivery(keys, run.job.jid, journal.id, item, false)).catch((error: Error) =>
      run.job.log.error(errorFields(error), "A job that went on outside its steps could not be resumed"),
    );
  }

  async #end({ wait, arrival }: Ended<Step>): Promise<void> {
    const { entry } = wait;
    entry.value = arrival?.value || undefined;
    const outcome = entry.kind === "call" ? this.#outcomes.of(entry) : undefined;
    const error = outcome && "error" in outcome ? outcome.error : undefined;
    Promise.resolve(wrapped(wait, () => error && Promise.reject(error))).catch(ignore);
    await this.#record(wait);
    // A child's failure stays in the inbox, for a retry to find unless the child has since succeeded.
    if (arrival !== undefined && error === undefined) void this.#host.journal.set(`i${arrival.index}`, "");
  }

  #record(step: Step): Promise<void> {
    return new Promise((resolve) => this.#outcomes.record(step, resolve));
  }

  /** Callers share the read that is under way. */
  #read(): Promise<void> {
    if (this.#reading !== undefined) return this.#reading;
    const { context, journal } = this.#host;
    this.#isStale = false;
    return (this.#reading = journal
      .readInbox()
      .then((reading) => this.#waits.absorb(reading, context.runtime))
      .finally(() => (this.#reading = undefined)));
  }

  /** For how much longer a job that only waits keeps its slot. */
  #stayMs(): number {
    const { run, journal } = this.#host;
    const [{ given }, now] = [this.#outcomes, performance.now()];
    if (this.#idle.given !== given) this.#idle = { since: now, given };
    if (isStopping(run) || run.job.abortReason !== undefined) return 0;
    return this.#idle.since + this.#waits.lingerMs + Math.floor(journal.size / STEPS_PER_MS) - now;
  }

  #suspend(): void {
    const { context, run, journal } = this.#host;
    const { children, until } = this.#waits;
    const { keys } = run.partition;
    const SUSPENDED = stepKeys.suspended(keys);
    const text = editMembers(run.text, { queue: JSON.stringify(run.job.queue) });
    const effects = [
      suspend({
        ...openingOf(keys, run.job.payload, journal.id, context.runtime),
        ...journal.version,
        SUSPENDED,
        job: text,
        children,
        untilMs: until,
        spacingMs: 5 * Math.floor(journal.size / STEPS_PER_MS),
        channel: keys.notifications,
      }),
    ];
    this.#host.suspend({ kind: "suspend", waitList: { key: SUSPENDED, score: until / 1000 }, text, effects });
  }
}
