/** The exchange: a worker's one round trip, which settles the jobs that have ended and claims the next ones. */
import { SERIAL_MS } from "../store/fleet/leases.ts";
import { boundsOf } from "../store/scripts/bounds.ts";
import { type EncodedCall, ScriptRequest } from "../store/scripts/request.ts";
import type { Partition } from "../store/store.ts";
import settleAndClaim from "./exchange.lua";
import type { Lifecycle } from "./lifecycle.ts";
import type { MovesReply } from "./move-batch.ts";

/** What one capsule asks for. Queues get their quotas; a shortfall is shared by quota, and then in the listed order. */
export interface FetchRequest {
  /** `least` is the lowest priority to claim. Among partitions, lower jobs give way to those elsewhere. */
  queues: readonly { name: string; quota: number; least?: number }[];
  /** How many jobs to claim at most. */
  wanted: number;
  /** How many of them have a slot waiting. The rest are claimed only within about 1 MiB. */
  needed: number;
}

export interface Exchange {
  identity: string;
  leaseMs: number;
  /** Calls of moves.lua, which are made in order. */
  parts: readonly EncodedCall[];
  /** Counts the process's exchanges with this partition, from 1. */
  serial: number;
  /** How many jobs the process counts in its record, unless it has yet to reconcile. */
  size: number | undefined;
  requests: readonly FetchRequest[];
  /** Claimed jobs are numbered from here, in the order of the reply. Numbers are never used again. */
  firstId: number;
  /** Fields of the record that `size` and `held` leave out. */
  leftOut: readonly string[];
}

/** "more" also stands for a queue that was not looked at. */
export type QueueState = "more" | "empty" | "paused" | "blocked";

export interface ClaimedRun {
  /** The position of the queue in its request. */
  queue: number;
  jobs: Buffer[];
}

export interface ExchangeResult {
  /** For each part. */
  moved: MovesReply[];
  /**
   * For each request. `nextPriorities` are those of its queues' next jobs, if it gave `least`. `isThin` says that it
   * came to jobs of which the plugins parked most.
   */
  claims: { states: QueueState[]; runs: ClaimedRun[]; nextPriorities: number[]; isThin: boolean }[];
  /** The size of the in-flight record afterwards. If the process counts otherwise, it must reconcile. */
  held: number;
  /**
   * Whether the last exchange that Redis had made was the one before. If not, the process must reconcile too: after a
   * failover the record can have as many jobs that are long finished as it lacks new ones.
   */
  isNext: boolean;
  /** The positions in `leftOut` of the fields that the record has. */
  found: number[];
}

const STATES: readonly QueueState[] = ["more", "empty", "paused", "blocked"];

type Reply = [
  moved: MovesReply[],
  held: number,
  claims: [states: number[], runs: [number, Buffer[]][], nextPriorities: number[], isThin: number][],
  isNext: number,
  found: number[],
];

/** If the reply is lost, settling again is harmless, and the claimed jobs show up as a wrong `held`. */
export async function exchange(
  lifecycle: Lifecycle,
  { keys, connection }: Partition,
  { identity, leaseMs, parts, serial, size, requests, firstId, leftOut }: Exchange,
): Promise<ExchangeResult> {
  const request = new ScriptRequest();
  const call = settleAndClaim({
    IN_FLIGHT: keys.inFlight(identity),
    SERIAL: keys.exchange(identity),
    LEASES: keys.leases,
    PAUSED: keys.paused,
    QUEUES: requests.flatMap(({ queues }) => queues.map(({ name }) => keys.queue(name))),
    PRIORITIZED: requests.flatMap(({ queues }) => queues.map(({ name }) => keys.prioritized(name))),
    parts: parts.map((part) => request.embed(part)),
    serial,
    serialMs: SERIAL_MS,
    size,
    identity,
    leaseMs,
    requests: requests.map(({ queues, wanted, needed }) => ({ queues, wanted, needed })),
    id: firstId,
    maxBytes: boundsOf(connection).size.bytes,
    leftOut,
    filter: requests.length > 0 && lifecycle.claimFilter(keys, request),
  });
  const [moved, held, claims, isNext, found] = await request.run<Reply>(connection, call, {
    bytes: true,
  });
  return {
    moved,
    held,
    found,
    isNext: isNext === 1,
    claims: claims.map(([states, runs, nextPriorities, isThin]) => ({
      isThin: isThin === 1,
      nextPriorities,
      states: states.map((state) => STATES[state]!),
      runs: runs.map(([queue, jobs]) => ({ queue, jobs })),
    })),
  };
}
