/** The errors of steps, and the limits that they can name. */
import { RedisError, type Runtime, shareAcrossCopies, TandemError } from "../../plugin/index.ts";

/** A job used its steps in a way that cannot be recorded. The run fails, whatever it catches, and the job is kept. */
export class StepError extends TandemError {
  override name = "StepError";
}

shareAcrossCopies({ StepError });

/** Like any failure of Redis, it ends the run and spends no retry. The next run replays what was kept. */
export function rolledBack(): RedisError {
  return new RedisError("Redis has lost the latest changes to the job's steps, as a failover can.", false);
}

/** For one job: its steps of all kinds, and apart from those its messages. */
export const MAX_STEPS = 50_000;

/** The same in bytes. It leaves room for one value of the largest size, encrypted. */
export function maxStepBytes({ config }: Runtime): number {
  return Math.max(32 << 20, 2 * config.maxPayloadBytes);
}
