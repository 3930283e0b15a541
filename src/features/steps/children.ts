/**
 * Enqueues a job's children, each exactly once. A child's jid is first written to the journal. Its enqueue then marks
 * that jid "live" in a hash on the child's own partition, and is declined if the jid has a mark already. So a run that
 * finds an enqueue in doubt marks the jid "void": it then knows that the child exists, or that it never will.
 */
import {
  ConfigError,
  guard,
  isPriority,
  type JobCall,
  type Partition,
  RedisError,
  type Run,
  runScript,
  type Runtime,
  type SerializedJob,
} from "../../plugin/index.ts";
import type { Entry } from "./entries.ts";
import hasChild from "./has-child.lua";
import type { Journal } from "./journal.ts";
import mayEnqueue from "./may-enqueue.lua";
import { stepKeys } from "./names.ts";
import openChildren from "./open-children.lua";
import settleChild from "./settle-child.lua";

/** For a write that another partition relies on. It is safe to repeat, and with `waitForReplica` a failover keeps it. */
export const CONFIRMED = { mayResend: (): boolean => true, addsJobs: true, allowsOom: true };

/** A prefix names a partition for good, whereas its index changes if their number is raised. */
export function partitionAt({ store }: Runtime, prefix: string): Partition {
  const partition = store.partitions.find(({ keys }) => keys.prefix === prefix);
  if (partition !== undefined) return partition;
  throw new ConfigError(`A step refers to the partition "${prefix}", which this process does not have.`);
}

export class Children {
  readonly #runtime: Runtime;
  readonly #run: Run;
  readonly #journal: Journal;
  /** By prefix. */
  readonly #opened = new Map<string, Promise<unknown>>();

  constructor(runtime: Runtime, run: Run, journal: Journal) {
    this.#runtime = runtime;
    this.#run = run;
    this.#journal = journal;
  }

  /** Sees that a call has its child. "declined" is by middleware or `unique`; "lost" is for a run that cannot go on. */
  async enqueue(entry: Entry, call: JobCall): Promise<"enqueued" | "declined" | "lost"> {
    if (entry.child === undefined || (await this.#settle(entry.child)) !== "live") {
      entry.child = undefined;
      const job = await this.#serialize(call);
      if (job === undefined) return "declined";
      const { affinity, jid } = job;
      const home = this.#run.partition;
      const { index, keys } = affinity === undefined ? home : this.#runtime.store.partitionFor(affinity);
      await this.#open(keys.prefix);
      // This follows the opening, so a run that has lost its job cannot reopen what the job's end has closed.
      const child = (entry.child = { jid, prefix: keys.prefix, isEnqueued: false });
      if (!(await this.#journal.write(entry))) return "lost";
      job.partition = index;
      const fate = (await this.#runtime.delivery.send(job)) === null ? await this.#settle(child) : "live";
      if (fate === "closed") throw new RedisError("Redis has lost the record of the job's children.", false);
      if (fate === "void") {
        entry.child = undefined;
        return "declined";
      }
    }
    return (await this.#noteEnqueued(entry)) ? "enqueued" : "lost";
  }

  /** A failover that undoes the enqueue then either stops this write or undoes it too, and the run finds that out. */
  #noteEnqueued(entry: Entry): Promise<boolean> {
    const [child, { keys }] = [entry.child!, this.#run.partition];
    child.isEnqueued = true;
    if (child.prefix !== keys.prefix) return this.#journal.write(entry);
    const CHILDREN = stepKeys.children(keys, this.#journal.id);
    return this.#journal.write(entry, guard(hasChild({ CHILDREN, jid: child.jid })));
  }

  async #serialize({ enqueuer, args }: JobCall): Promise<SerializedJob | undefined> {
    const pending = await enqueuer.prepare(args);
    if (pending === null) return undefined;
    const { job, partition } = this.#run;
    const { id } = this.#journal;
    const { payload, effects } = pending;
    const { jid } = payload;
    const tq = (payload.tq ??= {});
    tq.parent = [job.jid, id, partition.keys.prefix];
    // Its arguments come from the parent's, and its result becomes one of the parent's steps.
    if (this.#runtime.secrets.isConfidential(job.payload)) tq.encrypted = true;
    // The parent is no quicker than its children. An ordered one would overtake its key's jobs.
    const { priority, limit } = enqueuer.definition.options;
    const inherited = job.payload.tq_priority;
    if (priority === undefined && !limit?.ordered && isPriority(inherited)) payload.tq_priority ??= inherited;
    effects.push(
      (keys) => guard(mayEnqueue({ CHILDREN: stepKeys.children(keys, id), jid })),
      (keys) => settleChild({ CHILDREN: stepKeys.children(keys, id), jid, state: "live" }),
    );
    return enqueuer.serialize(pending);
  }

  #open(prefix: string): Promise<unknown> {
    let opened = this.#opened.get(prefix);
    if (opened === undefined) {
      const { connection, keys } = partitionAt(this.#runtime, prefix);
      const CHILDREN = stepKeys.children(keys, this.#journal.id);
      opened = Promise.all([
        this.#journal.set("calls", "1"),
        prefix !== this.#run.partition.keys.prefix && this.#journal.set("spread", "1"),
        runScript(connection, openChildren({ CHILDREN }), CONFIRMED),
      ]);
      this.#opened.set(prefix, opened);
    }
    return opened;
  }

  #settle({ jid, prefix }: NonNullable<Entry["child"]>): Promise<"live" | "void" | "closed"> {
    const { connection, keys } = partitionAt(this.#runtime, prefix);
    const call = settleChild({ CHILDREN: stepKeys.children(keys, this.#journal.id), jid, state: "void" });
    return runScript(connection, call, CONFIRMED);
  }
}
