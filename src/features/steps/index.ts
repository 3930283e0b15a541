/**
 * Durable steps: `job.step`, `call`, `sleep` and `receive`. A job's steps are recorded in its journal, a hash beside
 * it, which is deleted atomically with the job's end. Start with flow.ts, which is one run of such a job.
 */
import {
  checkErrorClasses,
  type Effect,
  isFinal,
  type Keys,
  type Payload,
  type Plugin,
  type Runtime,
  type Transition,
} from "../../plugin/index.ts";
import type { ResultRecords } from "./entries.ts";
import expectCheck from "./expect-check.lua";
import { openingOf } from "./journal.ts";
import { LostJobs } from "./lost-jobs.ts";
import { stepMembers } from "./members.ts";
import { ARRIVAL_TOPIC, FIRST_CHECK_MS, journalIdOf, parentOf, stepKeys } from "./names.ts";
import noteTrims from "./note-trims.lua";
import open from "./open.lua";
import { reportEffects } from "./reports.ts";
import { describeSteps } from "./status.ts";
import type { FlowContext } from "./step.ts";
import { closing, timersOf } from "./tasks.ts";
import { JournalWriter } from "./writer.ts";

/** A dead job keeps its journal, so that a retry resumes it. */
function journalEffects(
  { job, from, to, cause }: Transition & { job: Payload },
  keys: Keys,
  runtime: Runtime,
): Effect[] | undefined {
  const id = journalIdOf(job);
  if (id === undefined || cause === "suspend") return undefined;
  const { jid } = job;
  const isDead = to === "dead";
  if (isFinal(to) && !isDead) return [closing(keys, jid, id, to === "cancelled")];
  const [JOURNAL, TASKS] = [stepKeys.journal(keys, jid), stepKeys.tasks(keys)];
  const check = expectCheck({ JOURNAL, TASKS, jid, id, inMs: FIRST_CHECK_MS, isDead });
  return from === "dead" ? [open(openingOf(keys, job, id, runtime)), check] : [check];
}

export const steps = (records: ResultRecords): Plugin => ({
  name: "steps",
  options: { tandem: { errorClasses: checkErrorClasses } },
  setup(runtime) {
    const listeners: FlowContext["listeners"] = new Map();
    const writers: FlowContext["writers"] = new WeakMap();
    return {
      runFields: ["steps", "parent", "outline"],
      jobMembers: stepMembers({ runtime, records, listeners, writers }),

      onTransition(transition, keys) {
        const parent = parentOf(transition.job);
        const own = journalEffects(transition, keys, runtime);
        if (parent === undefined) return own;
        return reportEffects(transition, parent, keys, runtime, records).concat(own ?? []);
      },

      onTransitions: ({ moves }, keys) =>
        moves.some(({ transition }) => transition.to === "dead")
          ? [noteTrims({ TASKS: stepKeys.tasks(keys), channel: keys.notifications })]
          : undefined,

      async waitLists({ connection, keys }) {
        const key = stepKeys.suspended(keys);
        return (await connection.send(["EXISTS", key])) === 1 ? [{ name: "steps", key }] : [];
      },

      describeJob: (described) => describeSteps(described, runtime, records),

      serve(worker) {
        for (const { partition, notifications } of worker.partitions) {
          notifications.on(ARRIVAL_TOPIC, (jid) => listeners.get(jid)?.poll());
          if (!worker.isTestKit) writers.set(partition, new JournalWriter(partition, worker.identity));
        }
        const poll = (): void => listeners.forEach((listener) => listener.poll());
        const lost = worker.partitions.map(({ partition }) => new LostJobs(worker, partition, records));
        return {
          timers: timersOf(worker, lost),
          poll,
          stop() {
            poll();
            for (const each of lost) each.stop();
          },
        };
      },
    };
  },
});
