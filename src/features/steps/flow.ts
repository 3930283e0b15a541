/**
 * One run of a job that uses steps. It decides whether a step is replayed from the journal, begun or refused, and when
 * the run ends. perform.ts runs a step's function, waiter.ts has the other kinds, and outcomes.ts ends them all.
 */
import {
  deferred,
  EnqueueError,
  errorFields,
  isReply,
  isStopping,
  type JobCall,
  type Outcome,
  RedisError,
  type Run,
  toError,
} from "../../plugin/index.ts";
import { type Entry, newEntry, type StepKind } from "./entries.ts";
import { MAX_STEPS, StepError } from "./errors.ts";
import { originalOf, toRetry } from "./failures.ts";
import { Journal } from "./journal.ts";
import { stepAround } from "./nesting.ts";
import { Outcomes } from "./outcomes.ts";
import { leaveOutline } from "./outline.ts";
import { performStep } from "./perform.ts";
import { type FlowContext, type Host, quote, reject, type Step } from "./step.ts";
import { Waiter } from "./waiter.ts";

const OUTAGE_SNOOZE_MS = 1000;

export class Flow implements Host {
  readonly context: FlowContext;
  readonly run: Run;
  readonly journal: Journal;
  readonly names = new Set<string>();
  readonly #outcomes: Outcomes;
  #waiter: Waiter | undefined;
  #loading: Promise<boolean> | undefined;
  /** How much work is under way. */
  #busy = 0;
  /** What `perform` gave, and what ends the run in its place. After either, no step begins. */
  #returned: Outcome | undefined;
  #stop: Outcome | undefined;
  #state: "running" | "suspended" | "ended" = "running";

  constructor(context: FlowContext, run: Run) {
    this.context = context;
    this.run = run;
    this.journal = new Journal(context.runtime, run, context.writers.get(run.partition), (error) =>
      this.#stopFor(error),
    );
    this.#outcomes = new Outcomes(this);
    run.onReturn = (outcome) => this.#onReturn(outcome);
    if (!this.journal.isNew) this.#loading = this.#load();
  }

  get isOver(): boolean {
    return this.#stop !== undefined || this.#returned !== undefined;
  }

  step(name: string, work: () => unknown): Promise<unknown> {
    return this.#begin("step", name, (step) => performStep(step, work, this.#outcomes));
  }

  call(name: string, call: JobCall): Promise<unknown> {
    return this.#begin("call", name, (step) => this.track(this.#listen().call(step, call)));
  }

  wait(kind: "sleep" | "receive", name: string, until?: (now: number) => number): Promise<unknown> {
    return this.#begin(kind, name, (step) => this.track(this.#listen().wait(step, until)));
  }

  /** Fails the run, once its steps have stopped. The code must not mistake a fault of its own for a step's failure. */
  refuse(error: Error): Promise<never> {
    this.#stopWith({ kind: "fail", error, keep: true });
    return deferred<never>().promise;
  }

  track(work: Promise<unknown>): void {
    this.beginWork();
    work.then(
      () => this.endWork(),
      (thrown: unknown) => this.endWork(toError(thrown)),
    );
  }

  beginWork(): void {
    this.#busy++;
  }

  readonly endWork = (error?: Error): void => {
    this.#busy--;
    if (error !== undefined) this.#stopFor(error);
    // A run that has lost its job, or timed out, may have left steps open that nothing will end.
    const { interruption, state } = this.run;
    if (interruption?.kind === "lost") this.#stopWith(interruption);
    else if (this.#waiter?.hasWaits || this.isOver || state === "ended") this.#outcomes.turns.request();
  };

  onIdle(): void {
    if (this.#state !== "running") return;
    const [returned, stop] = [this.#returned, this.#stop];
    if (this.run.state === "ended") {
      // It has timed out, and its permits are freed only once its code has stopped.
      if (this.#busy === 0 && (this.isOver || this.#outcomes.open > 0)) this.#end({ kind: "lost" });
    } else if (returned?.kind === "succeed" && stop === undefined) {
      // The losers of a race are not waited for, but every child that was called is enqueued.
      if (!this.#waiter?.enqueuing && this.#loading === undefined) this.#end(returned);
    } else if (!this.isOver) this.#waiter?.attend(() => this.#busy > 0);
    else if (this.#busy === 0) this.#endUnfinished();
  }

  suspend(outcome: Outcome): void {
    this.#stop = outcome;
    this.#state = "suspended";
    this.run.end(outcome);
  }

  #begin(kind: StepKind, name: string, start: (step: Step) => void): Promise<unknown> {
    const { job } = this.run;
    const result = deferred<unknown>();
    if (this.#state === "suspended") this.#resumeSoon();
    else if (job.abortReason !== undefined) return reject(result, job.signal.reason);
    else if (this.#returned !== undefined && this.#stop === undefined)
      return reject(result, new StepError(`job.${kind} was called after perform had ended.`));
    if (this.#stop !== undefined) return result.promise;

    const outer = stepAround();
    if (outer?.host === this) {
      outer.isSpoiled = true;
      const error = new StepError(
        `job.${kind}(${quote(this, name)}) was called inside a step, which a replay would skip. Call it from perform.`,
      );
      void this.refuse(error);
      // The step around it has to stop before the run can end.
      return reject(result, error);
    }
    if (this.names.has(name))
      return this.refuse(new StepError(`The step name ${quote(this, name)} was used twice in one run.`));
    if (this.names.add(name).size > MAX_STEPS) {
      const reason = `The job has more than ${MAX_STEPS} steps, which is the limit. Give some to child jobs.`;
      return this.refuse(new StepError(reason));
    }
    if (this.#loading === undefined) this.#start(kind, name, result, start);
    else void this.#loading.then((isLoaded) => isLoaded && this.#start(kind, name, result, start));
    return result.promise;
  }

  #start(kind: StepKind, name: string, result: Step["result"], start: (step: Step) => void): void {
    const entry = this.journal.get(name) ?? newEntry(name, kind, this.context.runtime.now());
    const step: Step = { entry, result, host: this, isSpoiled: false };
    if (entry.kind !== kind) {
      const was = `The step ${quote(this, name)} was recorded by job.${entry.kind}`;
      void this.refuse(new StepError(`${was}, and is now asked for by job.${kind}. Give it a new name.`));
    } else if (entry.order !== undefined) this.#outcomes.replay(step);
    else if (this.#stop !== undefined) return;
    else if (isStopping(this.run)) this.#stopWith({ kind: "interrupt" });
    else start(step);
  }

  #listen(): Waiter {
    return (this.#waiter ??= new Waiter(this, this.#outcomes));
  }

  #load(): Promise<boolean> {
    const loading = this.#listen().load();
    this.track(loading);
    return loading.then(
      () => {
        this.#loading = undefined;
        return true;
      },
      () => false,
    );
  }

  /** An outage is not the job's fault, and spends none of its retries. */
  #stopFor(error: Error): void {
    const isOutage =
      error instanceof EnqueueError || (error instanceof RedisError && !isReply(error, "WRONGTYPE"));
    if (!isOutage) return void this.refuse(error);
    if (this.#stop === undefined)
      this.run.job.log.warn(errorFields(error), "Redis failed a step; it will be tried again");
    this.#stopWith({ kind: "snooze", ms: OUTAGE_SNOOZE_MS });
  }

  #stopWith(outcome: Outcome): void {
    this.#stop ??= outcome;
    this.#outcomes.turns.request();
  }

  #onReturn(outcome: Outcome): void {
    if (this.#state === "suspended") return this.#resumeSoon();
    this.#returned = outcome;
    this.onIdle();
  }

  #resumeSoon(): void {
    this.#state = "ended";
    this.#waiter!.resumeSoon();
  }

  /** The failed steps that the retry must run again are first marked so. */
  #endUnfinished(): void {
    const returned = this.#returned;
    const failures = this.#outcomes.failures.splice(0);
    if (returned?.kind === "fail") {
      const error = originalOf(failures, returned.error);
      if (error !== returned.error) this.#returned = { kind: "fail", error };
      for (const entry of toRetry(failures, returned.error, this.names, this.journal.entries())) {
        entry.order = undefined;
        this.track(this.journal.write(entry));
      }
    }
    if (this.#busy === 0) this.#end(this.#stop ?? this.#returned!);
  }

  #end(outcome: Outcome): void {
    this.#state = "ended";
    const hasFailed = (entry: Entry): boolean =>
      entry.error !== undefined || (entry.kind === "call" && "error" in this.#outcomes.of(entry));
    // The names of an encrypted job's steps are as secret as its arguments.
    if (!this.context.runtime.secrets.isConfidential(this.run.job.payload))
      leaveOutline(this.run, this.journal.entries(), hasFailed);
    this.run.end(outcome);
  }
}
