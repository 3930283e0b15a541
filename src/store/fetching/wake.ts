/** How an idle worker learns of a new job at once: it blocks on the queue. */
import type { Keys } from "../../protocol/keys.ts";
import type { Connection } from "../connection/connection.ts";
import type { LuaValue } from "../scripts/lua.ts";
import { ScriptRequest } from "../scripts/request.ts";
import claimOne from "./claim-on-wake.lua";

/** Long, since some hosts bill each command. The poll finds the jobs that a silently dead connection misses. */
const WAIT = { bytes: true, blockMs: 240_000 };

export type ClaimOnWake = (field: string) => Promise<[job: Buffer | null, hasMore: number]>;

/** Waits for a queue to hold a job, whoever pushes it, and leaves the queue as it was. False after a timeout. */
export async function waitForJob(connection: Connection, queueKey: string): Promise<boolean> {
  const command = ["BLMOVE", queueKey, queueKey, "RIGHT", "RIGHT", String(WAIT.blockMs / 1000)];
  return (await connection.send(command, WAIT)) !== null;
}

/**
 * Gives a function to call behind `waitForJob` on its connection. It claims the job that ends the wait under that
 * field, saving a round trip. It does so only if `queues` have no other job that might come first.
 */
export function prepareClaimOnWake(
  connection: Connection,
  keys: Keys,
  claim: {
    identity: string;
    queue: string;
    leaseMs: number;
    queues: readonly { name: string }[];
  },
  filterFor: (request: ScriptRequest) => LuaValue,
): ClaimOnWake {
  const { identity, queue, leaseMs, queues } = claim;
  const request = new ScriptRequest();
  const rivals: string[] = [];
  for (const { name } of queues) {
    rivals.push(keys.prioritized(name));
    if (name !== queue) rivals.push(keys.queue(name));
  }
  const call = claimOne({
    QUEUE: keys.queue(queue),
    RIVALS: rivals,
    IN_FLIGHT: keys.inFlight(identity),
    LEASES: keys.leases,
    PAUSED: keys.paused,
    identity,
    queue,
    leaseMs,
    filter: filterFor(request),
  });
  return request.prepare(connection, call, WAIT);
}
