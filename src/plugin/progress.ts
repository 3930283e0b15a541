/** How a long job saves its progress, by a checkpoint or a step, and learns that it should stop there. */
import type { Runtime, WorkerContext } from "../core/plugin.ts";
import type { Run, RunningJob } from "../core/run.ts";
import { JobInterruptedError } from "../errors.ts";
import type { MoveStatus } from "../lifecycle/moves.ts";
import type { Effect } from "../lifecycle/states.ts";
import type { Edits } from "../protocol/json-edit.ts";
import { editOwnFields } from "../protocol/payload.ts";

declare module "../protocol/payload.ts" {
  interface OwnFields {
    /** As `writeValue` gives it, and encrypted if the arguments are. */
    cursor?: string;
  }
}

/** The job's latest checkpoint in the clear, as JSON. */
export function cursorText({ secrets }: Runtime, { payload }: RunningJob): string | undefined {
  const stored = payload.tq?.cursor;
  return typeof stored === "string" ? secrets.reveal(stored) : undefined;
}

/** The runs of workers that have gone quiet. */
const stopping = new WeakSet<Run>();

/** Asks a worker's runs to stop where they next save their progress. */
export function stopAtNextSave(worker: WorkerContext): void {
  for (const run of worker.running()) stopping.add(run);
}

/** Whether `stopAtNextSave` has asked this run to stop. */
export function isStopping(run: Run): boolean {
  return stopping.has(run);
}

/** What a run has got done. */
export interface Progress {
  /** Changes to the job's `tq`. */
  fields?: Edits;
  /** Writes to other keys. */
  effects?: readonly Effect[];
  /** Whether the job is no further than when the run began. */
  isRepeat?: boolean;
}

/** Resolves once Redis has it, or a guard has refused it. "gone" says that the run no longer has its job, and aborts it. */
export async function saveProgress(run: Run, { fields, effects, isRepeat }: Progress): Promise<MoveStatus> {
  if (run.state !== "running") return "gone";
  const { tq } = run.job.payload;
  // A job that gets further between crashes is not a poison job.
  if (tq?.crashes !== undefined) fields = { crashes: isRepeat ? String(tq.crashes) : undefined, ...fields };
  const status = await run.update({ text: fields && editOwnFields(run.text, fields), effects });
  if (status === "gone")
    run.interrupt(new JobInterruptedError("This worker no longer holds the job."), { kind: "lost" });
  return status;
}
