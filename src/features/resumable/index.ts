/**
 * `job.checkpoint` and `job.cursor`. The cursor is part of the job's own text, so every move carries it and nothing
 * is left to clean up.
 */
import {
  checkSize,
  cursorText,
  editOwnFields,
  ignore,
  isStopping,
  JobInterruptedError,
  type JsonSafe,
  type Plugin,
  type Progress,
  readValue,
  type Run,
  type RunningJob,
  type Runtime,
  saveProgress,
  stopAtNextSave,
  writeValue,
} from "../../plugin/index.ts";

declare module "../../core/job.ts" {
  interface Job {
    /** What this job last gave to `checkpoint`, in this run or an earlier one. `undefined` before the first. */
    readonly cursor: unknown;
    /**
     * Saves the job's place, which is whatever an argument can be, and resolves once Redis has it. If the job should stop, as on
     * shutdown or cancel, it saves and then throws; let that error through.
     */
    readonly checkpoint: <Cursor>(cursor: Cursor & JsonSafe<Cursor>) => Promise<void>;
  }
}

/** Each run's cursor, from before its first checkpoint. */
const startingPoints = new WeakMap<Run, string | undefined>();

export const resumable: Plugin = {
  name: "resumable",
  setup: (runtime) => ({
    runFields: ["cursor"],
    jobMembers: {
      cursor(job) {
        const text = cursorText(runtime, job);
        return text === undefined ? undefined : readValue(text);
      },
      checkpoint: (job) => (cursor) => {
        try {
          const saving = saveThenYield(job, withCursor(runtime, job, cursor));
          // Being told to stop must not take the worker down, even if the job did not await this.
          saving.catch(ignore);
          return saving;
        } catch (refusal) {
          return Promise.reject(refusal);
        }
      },
    },

    serve: (worker) => ({ stop: () => stopAtNextSave(worker) }),
  }),
};

/** Sets the run's cursor, and gives what to save if a worker is running it. */
function withCursor(runtime: Runtime, job: RunningJob, value: unknown): Progress | undefined {
  const { run, payload } = job;
  const { maxPayloadBytes } = runtime.config;
  const plain = writeValue(value, "cursor", maxPayloadBytes);
  const cursor = runtime.secrets.conceal(payload, plain);
  let progress: Progress | undefined;
  if (run?.state === "running") {
    if (!startingPoints.has(run)) startingPoints.set(run, cursorText(runtime, job));
    const fields = { cursor: JSON.stringify(cursor) };
    // Escaping makes a cursor at most three times as long, and a character takes at most three bytes.
    if (3 * (run.text.length + 3 * fields.cursor.length + 20) > maxPayloadBytes)
      checkSize(editOwnFields(run.text, fields), maxPayloadBytes);
    progress = { fields, isRepeat: plain === startingPoints.get(run) };
  }
  (payload.tq ??= {}).cursor = cursor;
  return progress;
}

async function saveThenYield(job: RunningJob, progress: Progress | undefined): Promise<void> {
  const { run } = job;
  if (
    run !== undefined &&
    progress !== undefined &&
    (await saveProgress(run, progress)) === "moved" &&
    isStopping(run)
  ) {
    const reason = new JobInterruptedError(
      "The worker is stopping. The job will go on from this checkpoint.",
    );
    run.interrupt(reason, { kind: "interrupt" });
  }
  job.throwIfAborted();
}
