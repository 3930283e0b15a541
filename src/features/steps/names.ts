/** The keys of durable steps, and the fields that they add to a job. */
import type { Keys, Payload } from "../../plugin/index.ts";

/** A child's way back to its parent: the parent's jid, the id of its journal, and the prefix of its partition. */
export type Parent = [jid: string, id: string, prefix: string];

declare module "../../protocol/payload.ts" {
  interface OwnFields {
    /** The id of the job's journal, from its first write on. A copy that is pushed under the same jid gets another. */
    steps?: string;
    /** The job that called this one. */
    parent?: Parent;
  }
}

/** The notification that something has arrived for a job that is not suspended. The jid follows it. */
export const ARRIVAL_TOPIC = "steps";

/** The score of a suspended job that waits for no time: the end of the year 9999. */
export const NEVER_MS = 253_402_300_799_000;

/** How long after its last move a job is first looked for. See lost-jobs.ts. */
export const FIRST_CHECK_MS = 600_000;

export const stepKeys = {
  /**
   * Hash: a job's journal. "1", "2" and so on are its steps (entries.ts), and "i1" to the count in "inbox" are what
   * has arrived for it (inbox.ts). compare.lua explains "writes" and "seen", and the Lua that sets each of the
   * other fields explains it.
   */
  journal: (keys: Keys, jid: string): string => keys.own(`steps:${jid}`),
  /** Hash: the children that a journal has on this partition, as children.ts explains. */
  children: (keys: Keys, id: string): string => keys.own(`children:${id}`),
  /** Sorted set: the suspended jobs, by when each is to resume. */
  suspended: (keys: Keys): string => keys.own("suspended"),
  /** Sorted set: work that a transition could not do itself, by when it is due. See tasks.ts. */
  tasks: (keys: Keys): string => keys.own("step-tasks"),
};

export function journalIdOf({ tq }: Payload): string | undefined {
  return typeof tq?.steps === "string" ? tq.steps : undefined;
}

export function parentOf({ tq }: Payload): Parent | undefined {
  const parent = tq?.parent;
  const isSound = Array.isArray(parent) && parent.length === 3;
  return isSound && parent.every((part) => typeof part === "string") ? parent : undefined;
}
