/**
 * Finds the jobs that have left without a word, as when Sidekiq's Web UI deletes them. Their journals would stay, and
 * their parents wait, for ever. So each move of such a job, unless to the suspended set, puts off a check that is due
 * when it has lain still for a while. It is lost if two searches miss it and it still has not moved.
 */
import {
  deferred,
  liveJobs,
  pagesOf,
  type Partition,
  type Payload,
  readJob,
  runScript,
  SECOND_SEARCH_MS,
  setList,
  setTimeout,
  type WorkerContext,
} from "../../plugin/index.ts";
import check from "./check.lua";
import type { ResultRecords } from "./entries.ts";
import giveUp from "./give-up.lua";
import { writeArrival } from "./inbox.ts";
import { type Parent, stepKeys } from "./names.ts";
import { reportTask } from "./reports.ts";

/** Any more wait for their next check. */
const MOST_SUSPECTS = 50_000;
/** A look-up that misses is slow, so after this many the rest are left to one pass over all jobs. */
const MOST_MISSES = 20;
/** What each look-up, and each job that a pass reads, adds to the pause after a search: some 30 times its cost. */
const PAUSE_PER_LOOK_MS = 10;
const PAUSE_PER_JOB_MS = 0.1;

interface Suspect {
  task: string;
  score: string;
  jid: string;
  /** Set if the check is for its parent's sake. To a parent, a child that lies dead unreported is lost too. */
  parent: Parent | undefined;
}

export class LostJobs {
  readonly #worker: WorkerContext;
  readonly #partition: Partition;
  readonly #records: ResultRecords;
  readonly #searches: ReturnType<WorkerContext["recurring"]>;
  readonly #suspects = new Map<string, Suspect>();
  #pausesUntil = 0;
  #isStopped = false;

  constructor(worker: WorkerContext, partition: Partition, records: ResultRecords) {
    this.#worker = worker;
    this.#partition = partition;
    this.#records = records;
    this.#searches = worker.recurring(Infinity, () => worker.attempt(this, () => this.#search()));
  }

  /** Takes a check that is due. The search follows later, so that it never holds up the poller. */
  async check(task: string, jid: string, parent?: Parent): Promise<void> {
    const { connection, keys } = this.#partition;
    const [JOURNAL, TASKS] = [stepKeys.journal(keys, jid), stepKeys.tasks(keys)];
    const call = check({ JOURNAL, TASKS, task, isChild: parent !== undefined });
    const score = await runScript<string | null>(connection, call);
    if (score !== null && this.#suspects.size < MOST_SUSPECTS)
      this.#suspects.set(task, { task, score, jid, parent });
    this.#searches.runWithin(0);
  }

  stop(): void {
    this.#isStopped = true;
    void this.#searches.stop();
  }

  async #search(): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < this.#pausesUntil) return this.#searches.runWithin(this.#pausesUntil - startedAt);
    const suspects = [...this.#suspects.values()];
    this.#suspects.clear();
    this.#pausesUntil = startedAt + PAUSE_PER_LOOK_MS * suspects.length;
    const missed = await this.#missing(suspects);
    if (missed.length === 0) return;
    const { promise, resolve } = deferred();
    setTimeout(resolve, SECOND_SEARCH_MS).unref();
    await promise;
    for (const suspect of await this.#missing(missed)) if (!this.#isStopped) await this.#giveUp(suspect);
  }

  async #missing(suspects: Suspect[]): Promise<Suspect[]> {
    const { runtime } = this.#worker;
    const partition = this.#partition;
    const left: Suspect[] = [];
    for (const suspect of suspects) {
      const mayLook = left.length < MOST_MISSES && !this.#isStopped;
      const found = mayLook ? await runtime.jobs.find(suspect.jid, { partition, scan: false }) : undefined;
      if (found === undefined || (found.state === "dead" && suspect.parent)) left.push(suspect);
    }
    const [notLive, notDead] = [new Set(left.map(({ jid }) => jid)), new Set(left.map(({ jid }) => jid))];
    const isSuspended = (key: string): boolean => key === stepKeys.suspended(partition.keys);
    await this.#strike(notLive, liveJobs(runtime, partition, isSuspended));
    if (notLive.size > 0) await this.#strike(notDead, pagesOf(setList(partition, "dead")));
    return left.filter(({ jid, parent }) => notLive.has(jid) && (parent !== undefined || notDead.has(jid)));
  }

  /** Removes the jids that these jobs have. */
  async #strike(jids: Set<string>, pages: AsyncGenerator<{ bytes: Buffer }[]>): Promise<void> {
    while (jids.size > 0) {
      if (this.#isStopped) return jids.clear();
      const page = await pages.next();
      if (page.done) return;
      this.#pausesUntil += PAUSE_PER_JOB_MS * page.value.length;
      for (const { bytes } of page.value) jids.delete(payloadOf(bytes)?.jid ?? "");
    }
  }

  async #giveUp({ task, score, jid, parent }: Suspect): Promise<void> {
    const { connection, keys } = this.#partition;
    const [JOURNAL, TASKS] = [stepKeys.journal(keys, jid), stepKeys.tasks(keys)];
    const report = parent && reportTask(parent, writeArrival("result", jid, this.#records.lost));
    const call = giveUp({ JOURNAL, TASKS, task, score, report, channel: keys.notifications });
    if ((await runScript(connection, call)) === 0) return;
    const outcome = parent ? "its parent's call fails" : "its steps are deleted";
    this.#worker.runtime.log.warn({ jid }, `A job has left Redis without ending, so ${outcome}`);
  }
}

function payloadOf(bytes: Buffer): Payload | undefined {
  const stored = readJob(bytes);
  return stored.text === undefined ? undefined : stored.payload;
}
