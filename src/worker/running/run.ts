/**
 * A job's way out, once its capsule has given it a slot. `Runner.run` takes the steps in order: read the payload,
 * let the plugins check it, perform it, and end it. Ending logs the outcome, hands it to settle.ts, and frees the slot.
 * A job whose class is performed in groups waits in groups.ts between its checks and its `perform`.
 */
import { AsyncResource } from "node:async_hooks";
import { after } from "../../base/async.ts";
import { toError } from "../../base/thrown.ts";
import { displayClass, jobFields } from "../../core/job.ts";
import { errorFields } from "../../core/log.ts";
import { perform, timeoutError } from "../../core/perform.ts";
import type { Runtime } from "../../core/plugin.ts";
import type { Outcome, RunningJob } from "../../core/run.ts";
import { parseArguments } from "../../core/schema.ts";
import { UnknownJobError } from "../../errors.ts";
import { editMembers } from "../../protocol/json-edit.ts";
import { newJid } from "../../protocol/jid.ts";
import { JobReader } from "../../protocol/job-reader.ts";
import { oversize, type StoredJob } from "../../protocol/payload.ts";
import { isSuspect } from "../recovery/crashes.ts";
import type { Claim } from "./claim.ts";
import { GroupCall } from "./group-call.ts";
import { Groups } from "./groups.ts";
import { isolated } from "./isolation.ts";
import type { LoopMonitor } from "./loop-monitor.ts";
import type { MetricsBuffer } from "./metrics-buffer.ts";
import type { Services } from "./services.ts";
import type { Settler } from "./settle.ts";
import type { SlotHolder, Slots } from "./slots.ts";

/** A job that was accepted at the size limit grows past it by its timestamps and its record of a failure. */
const BOOKKEEPING_BYTES = 150_000;

const SUCCESS: Outcome = { kind: "succeed", value: undefined };

export interface RunnerContext {
  runtime: Runtime;
  services: Services;
  settler: Settler;
  metricsBuffer: MetricsBuffer;
  /** Absent in the test kit, where no process crashes. */
  quarantine?: { admit(claim: Claim): Promise<Outcome | undefined> };
  /** Absent there too, since jobs run one at a time. */
  monitor?: LoopMonitor;
  onSlotFree(): void;
}

export class Runner {
  /** The functions that a job's code runs under. */
  // oxlint-disable-next-line typescript/unbound-method
  static readonly frames: readonly unknown[] = [Runner.#run, Runner.#call];
  readonly groups = new Groups({
    perform: isolated((members: Claim[], slot: SlotHolder) => this.#performGroup(members, slot)),
    end: (claim, slot, outcome) => this.conclude(claim, slot, outcome),
  });
  readonly #context: RunnerContext;
  readonly #runtime: Runtime;
  readonly #reader = new JobReader();

  constructor(context: RunnerContext) {
    this.#context = context;
    this.#runtime = context.runtime;
  }

  run(claim: Claim, slots: Slots): void {
    const reason = this.#read(claim);
    if (reason !== undefined) return this.#reject({ claim, reason }, slots);
    const grouping = claim.definition?.grouping;
    // None of the app's code runs for it before its group's call, so it needs no async context of its own.
    if (grouping !== undefined && !this.#needsChecks(claim)) this.groups.add(claim, slots, grouping);
    else this.#runAlone(claim, slots);
  }

  readonly #runAlone = isolated((claim: Claim, slots: Slots) => Runner.#run.call(claim, this, slots));

  /** This and `#call` have the claim as `this`, which is how the loop monitor tells from a stack whose code is running. */
  static async #run(this: Claim, runner: Runner, slots: Slots): Promise<void> {
    let outcome: Outcome | undefined;
    try {
      if (runner.#needsChecks(this)) outcome = (await runner.#check(this)) ?? ifLost(this);
      outcome ??= unknownJob(this);
      const grouping = this.definition?.grouping;
      if (outcome === undefined && grouping !== undefined) return runner.groups.add(this, slots, grouping);
      outcome ??= { kind: "succeed", value: await runner.#perform(this, slots) };
    } catch (thrown) {
      outcome = { kind: "fail", error: toError(thrown), keep: this.state === "starting" };
    }
    // Middleware that fails has the last word, unless it only passed on the plugin's failure.
    const { ending } = this;
    if (ending !== undefined && (outcome.kind !== "fail" || ending.kind === "fail")) outcome = ending;
    if (this.onReturn === undefined) runner.conclude(this, slots, outcome);
    else this.onReturn(outcome);
  }

  /** Makes one call for jobs of a group. `this` is the first of them. */
  static async #call(
    this: Claim,
    claims: Claim[],
    args: unknown[][],
  ): Promise<readonly (Error | undefined)[]> {
    const jobs = claims.map(({ job }) => job);
    // Without the await, this function would not be on the call's stack.
    return await this.definition!.grouping!.perform(jobs, args);
  }

  readonly #reject = isolated(({ claim, reason }: { claim: Claim; reason: string }, slot: SlotHolder) => {
    claim.state = "ended";
    const rejecting = this.#context.settler.reject(claim, reason);
    this.#freeSlot(claim, slot, performance.now(), rejecting);
  });

  /** Gives the reason if the claim's bytes are not a job. */
  #read(claim: Claim): string | undefined {
    const { config, registry, log, Job } = this.#runtime;
    const { bytes, queue } = claim;
    if (bytes.length > config.maxPayloadBytes + BOOKKEEPING_BYTES)
      return `it ${oversize(bytes.length, config.maxPayloadBytes)}`;
    let stored = this.#reader.read(bytes, queue);
    if (stored.text === undefined) return stored.reason;
    if (stored.payload.jid === "") claim.bytes = Buffer.from((stored = withJid(stored)).text);
    claim.setJob(new Job(stored.payload, queue, log, claim) as RunningJob, stored.text);
    claim.definition = registry.definitions.get(stored.payload.class);
    claim.state = "starting";
    return undefined;
  }

  #needsChecks({ definition, isPlain, job }: Claim): boolean {
    const usesPlugins = definition?.options.perform !== undefined && (definition.usesPlugins || !isPlain);
    return usesPlugins || this.#context.services.want(job.payload);
  }

  /** Gives the outcome that takes the place of the run, if any. */
  #check(claim: Claim): Promise<Outcome | undefined> {
    const { services, quarantine } = this.#context;
    if (quarantine === undefined || !isSuspect(claim.job.payload)) return services.beforeStart(claim);
    return quarantine.admit(claim).then((outcome) => outcome ?? services.beforeStart(claim));
  }

  #perform(claim: Claim, slot: SlotHolder): unknown {
    this.#start(claim, slot);
    return perform(this.#runtime, claim.definition!, claim.job);
  }

  async #performGroup(members: Claim[], slot: SlotHolder): Promise<void> {
    const { name, options } = members[0]!.definition!;
    if (options.schema === undefined && this.#runtime.serverMiddleware.entries.length === 0) {
      for (const claim of members) {
        claim.mode = "gathered";
        this.#start(claim, slot);
      }
      const args = members.map(({ job }) => job.payload.args);
      const errors = await Runner.#call.call(members[0]!, members, args);
      const now = performance.now();
      return members.forEach((claim, index) => {
        const error = errors[index];
        this.conclude(claim, slot, error === undefined ? SUCCESS : { kind: "fail", error }, now);
      });
    }
    // The call belongs to no one job, and so is made outside the async contexts that their middleware enters.
    const call = new GroupCall(
      members,
      AsyncResource.bind((claims, args) => Runner.#call.call(claims[0]!, claims, args)),
    );
    for (const claim of members) {
      claim.performWith("gathered", async () => {
        const { args } = claim.job.payload;
        await call.join(claim, options.schema ? await parseArguments(options.schema, name, args) : args);
      });
      claim.watch({ onEnd: () => call.leave(claim) });
      this.#performMember(claim, slot);
    }
  }

  readonly #performMember = isolated(async (claim: Claim, slot: SlotHolder) => {
    let outcome: Outcome = SUCCESS;
    try {
      await this.#perform(claim, slot);
    } catch (thrown) {
      outcome = { kind: "fail", error: toError(thrown) };
    }
    this.conclude(claim, slot, outcome);
  });

  #start(claim: Claim, slot: SlotHolder): void {
    const { job, definition } = claim;
    const { monitor } = this.#context;
    claim.state = "running";
    claim.runner = this;
    claim.slot = slot;
    // The wait for a thread is not part of the run.
    if (claim.mode === "thread") claim.startedAt = performance.now();
    monitor?.wake();
    claim.watchers?.forEach((watcher) => watcher.onStart?.());
    const log = this.#runtime.log.at(job.payload.log_level);
    if (log.logsInfo) log.info(jobFields(job.payload), "start");
    if (definition!.timeoutMs !== undefined) this.#limitTime(claim, slot, definition!.timeoutMs);
  }

  /**
   * The slot is freed at the deadline, whether or not the job ever returns. The time for which others block the event
   * loop does not count.
   */
  #limitTime(claim: Claim, slot: SlotHolder, timeoutMs: number): void {
    const lostSoFar = (): number => this.#context.monitor?.lostMs(claim) ?? 0;
    let lostMs = lostSoFar();
    let deadline = performance.now() + timeoutMs;
    const onDeadline = (): void => {
      const extensionMs = lostSoFar() - lostMs;
      lostMs += extensionMs;
      deadline += extensionMs;
      const leftMs = Math.min(extensionMs, deadline - performance.now());
      if (leftMs > 0) return void (claim.timer = after(leftMs, onDeadline));
      const error = timeoutError(claim.definition!);
      claim.abort(error);
      const { interruption } = claim;
      const isFinal = interruption?.kind === "lost" || interruption?.kind === "cancel";
      this.#end(claim, slot, isFinal ? interruption : { kind: "fail", error });
    };
    claim.timer = after(timeoutMs, onDeadline);
    // A thread measures its job's time itself.
    if (claim.mode === "thread") return;
    claim.hasBlockedTimer = () => {
      const lateMs = performance.now() - deadline;
      return lateMs > 0 && lateMs > lostSoFar() - lostMs && Boolean(this.#context.monitor?.causedMs(claim));
    };
  }

  /** The job's code has stopped, or never started. */
  conclude(claim: Claim, slot: SlotHolder, own: Outcome, now?: number): void {
    if (own.kind === "succeed" && claim.hasBlockedTimer?.())
      own = { kind: "fail", error: timeoutError(claim.definition!) };
    this.#end(claim, slot, claim.interruption === undefined ? own : interrupted(claim, own), now);
    claim.watchers?.forEach((watcher) => watcher.onStopped?.());
  }

  #end(claim: Claim, slot: SlotHolder, outcome: Outcome, now = performance.now()): void {
    if (claim.state === "ended") return;
    if (claim.state === "running" || outcome.kind === "fail") claim.ranMs = now - claim.startedAt;
    claim.state = "ended";
    if (claim.timer !== undefined) clearTimeout(claim.timer);
    // The claim is kept until Redis has settled it, and thousands may be.
    claim.timer = claim.hasBlockedTimer = undefined;
    claim.watchers?.forEach((watcher) => watcher.onEnd?.(outcome));
    this.#record(claim, outcome, now - claim.startedAt);
    this.#freeSlot(claim, slot, now, this.#context.settler.settle(claim, outcome));
  }

  #freeSlot(claim: Claim, slot: SlotHolder, now: number, until?: Promise<unknown>): void {
    if (until !== undefined) return void until.then(() => this.#freeSlot(claim, slot, performance.now()));
    this.#context.onSlotFree();
    slot.release(claim, now);
  }

  #record({ job: { payload } }: Claim, outcome: Outcome, ms: number): void {
    if (outcome.kind !== "succeed" && outcome.kind !== "fail") return;
    const log = this.#runtime.log.at(payload.log_level);
    this.#context.metricsBuffer.record(displayClass(payload), ms, outcome.kind === "succeed");
    if (outcome.kind === "succeed" ? !log.logsInfo : !log.logsWarnings) return;
    const fields = jobFields(payload);
    fields.elapsed = Math.round(ms) / 1000;
    if (outcome.kind === "succeed") log.info(fields, "done");
    else log.warn({ ...fields, ...errorFields(outcome.error) }, "fail");
  }
}

/** The lease may have run out while the job waited for its checks. */
function ifLost(claim: Claim): Outcome | undefined {
  return claim.mayBeLost(performance.now()) ? { kind: "interrupt" } : undefined;
}

/** A sorted set holds equal texts once, so without a jid two like jobs would become one on retrying. */
function withJid(stored: StoredJob): StoredJob {
  const jid = newJid();
  return { text: editMembers(stored.text, { jid: `"${jid}"` }), payload: { ...stored.payload, jid } };
}

/**
 * The outcome of a run that was told to stop. A job that returns without ever having read its signal has really
 * finished, so its success stands, unless another worker has taken it over.
 */
function interrupted({ job, interruption }: Claim, own: Outcome): Outcome {
  if (own.kind === "park") return own;
  const stands = own.kind === "lost" || (own.kind === "succeed" && !job.hasReadSignal);
  return stands && interruption!.kind !== "lost" ? own : interruption!;
}

function unknownJob({ job: { payload }, queue, definition }: Claim): Outcome | undefined {
  if (definition?.options.perform !== undefined) return undefined;
  const error = new UnknownJobError(
    `This worker has no job named ${displayClass(payload)}. The module that the worker loads must import the ` +
      "file that defines it, and both must use the same Tandem. " +
      `If it is a Ruby job, the queue "${queue}" is shared by both languages: a worker takes every job ` +
      "on its queues, so give each language queues of its own.",
  );
  return { kind: "fail", error, keep: true };
}
