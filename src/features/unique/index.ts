/** The `unique` option. A lock is taken atomically with its job's enqueue, and freed atomically with the job's end. */
import { hash } from "node:crypto";
import {
  aFunction,
  aPositiveDuration,
  canonicalArguments,
  type Check,
  checkOptions,
  type Definition,
  type Duration,
  type Effect,
  guard,
  isFinal,
  type KeyBy,
  keyBy,
  type Keys,
  type Move,
  oneOf,
  type Payload,
  plainArguments,
  type Plugin,
  type Runtime,
  toMilliseconds,
} from "../../plugin/index.ts";
import takeLock from "./lock.lua";
import freeLocks from "./unlock.lua";

/** The `unique` option of a job. */
export interface UniqueOptions<Args extends unknown[] = unknown[]> {
  /** The longest that a job keeps its duplicates out, counted from its enqueue. */
  for: Duration;
  /**
   * When duplicates are let in again. Default: "success", which also holds through retries. With "expiry" it is
   * only once `for` has passed, however the job ends.
   */
  until?: "success" | "start" | "expiry";
  /** Jobs of this class with the same key are duplicates. Default: those with equal arguments. */
  by?: KeyBy<Args>;
}

declare module "../../core/definition.ts" {
  interface RemoteOptions<Args extends unknown[]> {
    /** Decline a job while an equal one is waiting or running: the enqueue gives null. */
    unique?: UniqueOptions<Args>;
  }
}

declare module "../../protocol/payload.ts" {
  interface OwnFields {
    /** The name of the lock that the job took, and is to free. */
    lock?: string;
    unlockOnStart?: true;
  }
}

/** Holds the jid of the job that has the lock. */
export function lockKey(keys: Keys, lock: string): string {
  return keys.own(`unique:${lock}`);
}

function unlock({ tq, jid }: Payload, keys: Keys): Effect[] {
  return typeof tq?.lock === "string"
    ? [freeLocks({ LOCKS: [lockKey(keys, tq.lock)], jids: [jid], moves: false })]
    : [];
}

/** One call for all the jobs that succeed, which costs Redis two commands however many they are. */
function unlockSucceeded(moves: readonly Move[], keys: Keys): Effect[] | undefined {
  let inputs: { LOCKS: string[]; jids: string[]; moves: number[] } | undefined;
  moves.forEach(({ transition: { job, to } }, at) => {
    if (to !== "succeeded" || typeof job?.tq?.lock !== "string") return;
    inputs ??= { LOCKS: [], jids: [], moves: [] };
    inputs.LOCKS.push(lockKey(keys, job.tq.lock));
    inputs.jids.push(job.jid);
    inputs.moves.push(at + 1);
  });
  return inputs && [freeLocks(inputs)];
}

/** The name of the lock that a job of a unique definition takes. */
export function lockOf(payload: Payload, definition: Definition, runtime: Runtime): string {
  const unique = definition.options.unique!;
  const args = plainArguments(payload.args, runtime.config.maxPayloadBytes);
  const key = unique.by
    ? JSON.stringify(keyBy(unique.by, args, `${definition.name}: unique`))
    : canonicalArguments(args);
  const identity = JSON.stringify(payload.class) + key;
  return runtime.secrets.isConfidential(payload, definition)
    ? runtime.secrets.pseudonym(identity)
    : hash("sha256", identity, "base64url");
}

const checkUnique: Check = (value, name) => {
  checkOptions(
    value,
    { for: aPositiveDuration, until: oneOf("success", "start", "expiry"), by: aFunction },
    name,
  );
  aPositiveDuration((value as UniqueOptions).for, `${name}: for`);
};

export const unique: Plugin = {
  name: "unique",
  options: { remote: { unique: checkUnique } },
  setup: (runtime) => ({
    onEnqueue({ payload, definition, affinities, effects, isDeferred }) {
      const options = definition.options.unique;
      if (options === undefined || isDeferred) return;
      const lock = (affinities.unique = lockOf(payload, definition, runtime));
      payload.tq = { ...payload.tq, lock };
      if (options.until === "expiry") delete payload.tq.lock;
      if (options.until === "start") payload.tq.unlockOnStart = true;
      const forMs = Math.ceil(toMilliseconds(options.for, "unique.for"));
      effects.push((keys) => guard(takeLock({ LOCK: lockKey(keys, lock), jid: payload.jid, forMs })));
    },

    onTransition: ({ job, to }, keys) => (isFinal(to) && to !== "succeeded" ? unlock(job, keys) : undefined),

    onTransitions: ({ moves }, keys) => unlockSucceeded(moves, keys),

    serve: () => ({
      beforeStart(run) {
        const { payload } = run.job;
        if (payload.tq?.unlockOnStart !== true) return undefined;
        // The job waits for this: whatever is declined as its duplicate must have happened before it starts.
        return run
          .update({ effects: unlock(payload, run.partition.keys) })
          .then((status) => (status === "moved" ? undefined : { kind: "lost" }));
      },
    }),
  }),
};
