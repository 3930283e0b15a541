/**
 * The states that a job can be in, and every way from one to another. Each transition is one atomic step in Redis,
 * so a job is always in exactly one state. docs/architecture.md draws this table.
 */
import type { Payload } from "../protocol/payload.ts";
import type { LuaCall } from "../store/scripts/lua.ts";

/** States in which a job waits for its next run. One that is "waiting" is held by a plugin, as for a limit. */
const PENDING = ["enqueued", "scheduled", "retrying", "waiting"] as const;
/** States in which a job has ended. Only a dead one is still in Redis, and can be retried. */
export const FINAL = ["succeeded", "dead", "discarded", "cancelled", "expired", "deleted"] as const;

/** How a job has ended. */
export type FinalState = (typeof FINAL)[number];
/** A job is "running" for as long as a worker holds it. */
export type State = (typeof PENDING)[number] | "running" | FinalState;

export const TRANSITIONS = {
  enqueue: { from: ["new"], to: ["enqueued", "scheduled"] },
  /** It has fallen due. */
  promote: { from: ["scheduled", "retrying"], to: ["enqueued"] },
  /** Ruby has put it in the list, although it has a priority. */
  prioritize: { from: ["enqueued"], to: ["enqueued"] },
  claim: { from: ["enqueued"], to: ["running"] },
  /** A worker returns a job that it has not started. */
  requeue: { from: ["running"], to: ["enqueued"] },
  /** Its text changes, or an effect runs provided that the worker still holds it. */
  update: { from: ["running"], to: ["running"] },
  succeed: { from: ["running"], to: ["succeeded"] },
  fail: { from: ["running"], to: ["retrying", "dead", "discarded"] },
  snooze: { from: ["running"], to: ["scheduled"] },
  park: { from: ["running", "enqueued", "waiting"], to: ["waiting"] },
  unpark: { from: ["waiting"], to: ["enqueued"] },
  /** Its code has run, and can go no further until something happens, as when it awaits a step. */
  suspend: { from: ["running"], to: ["waiting"] },
  resume: { from: ["waiting"], to: ["enqueued"] },
  /** Its worker is stopping. */
  interrupt: { from: ["running"], to: ["enqueued"] },
  /** Its worker has died. */
  recover: { from: ["running"], to: ["enqueued", "dead"] },
  /** Its text is not a job, or is too long. */
  reject: { from: ["running", "scheduled", "retrying", "waiting"], to: ["dead"] },
  expire: { from: ["running"], to: ["expired"] },
  cancel: { from: [...PENDING, "running"], to: ["cancelled"] },
  /** The dead set is past its limits. */
  trim: { from: ["dead"], to: ["deleted"] },
  // An operator's actions.
  runNow: { from: ["scheduled", "retrying", "dead"], to: ["enqueued"] },
  reschedule: { from: ["scheduled", "retrying"], to: ["scheduled", "retrying"] },
  kill: { from: PENDING, to: ["dead"] },
  delete: { from: [...PENDING, "dead"], to: ["deleted"] },
} as const satisfies Record<string, { from: readonly (State | "new")[]; to: readonly State[] }>;

/** Why a job changes its state. */
export type Cause = keyof typeof TRANSITIONS;

/** Whether a job in this state has ended. */
export function isFinal(state: State | "new"): state is FinalState {
  return FINAL.includes(state as FinalState);
}

/** A call of Lua in the same atomic step as a transition, made only if the job is still where it was. */
export interface Effect extends LuaCall {
  /** A guard runs before the job moves, and stops it by returning a status. Other effects run after. */
  readonly isGuard?: boolean;
}

/** Makes an effect a guard. */
export function guard({ name, source, values, keyPositions }: LuaCall): Effect {
  return { name, source, values, keyPositions, isGuard: true };
}

/** When a job is due: at an epoch time, or after a delay on Redis's clock. */
export interface Due {
  kind: "at" | "in";
  ms: number;
}

/** What goes with a change of state. */
export interface Details {
  /**
   * Absent if its text is unreadable, or if it uses no plugin and nothing else needed to read it. After a run, values
   * such as `args` may be as that has left them, but `tq` is as Redis holds it.
   */
  job?: Payload;
  /** Its new text. Without one, its bytes are kept. */
  text?: string;
  /** The queue that it enters. It goes to the front if it comes back from a worker. */
  queue?: string;
  /** When a scheduled job or a retry is due. */
  due?: Due;
  /** The sorted set, a plugin's own, in which it is to wait. */
  waitList?: { key: string; score: number };
  /** What it returned. */
  value?: unknown;
  /** What it failed or died of. */
  error?: Error;
  /** That error's stacks, packed as in `error_backtrace`. */
  backtrace?: string;
  effects?: readonly Effect[];
}

/** A transition as it is asked for. Where the job is found gives the rest. */
export type Change = {
  [Each in Cause]: { cause: Each; to: (typeof TRANSITIONS)[Each]["to"][number] };
}[Cause] &
  Details;

/** One job's change of state. */
export type Transition = Change & {
  from: State | "new";
  /** As `job.attempt`: the number of the run that is ending, or else of the next. */
  attempt: number;
};
