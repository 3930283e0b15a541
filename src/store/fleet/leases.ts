/** A process holds its in-flight jobs under a lease. When that runs out, other processes recover the jobs. */
import { runScript } from "../scripts/request.ts";
import type { Partition } from "../store.ts";
import end from "./end-lease.lua";
import read from "./read-leases.lua";
import renew from "./renew-lease.lua";

/** The serial number of a process's exchanges is renewed and deleted with its lease. It expires too, as 0.1.0 leaves it. */
export const SERIAL_MS = 3_600_000;

export interface Renewal {
  /** Redis's time. */
  now: number;
  /** The processes whose leases have run out. */
  expired: { identity: string; endedAt: number }[];
  /** Whether the process has jobs in flight. */
  isHolding: boolean;
  /** How long until the next lease runs out, unless it is renewed. */
  nextEndInMs: number;
}

/** Extends a process's lease: by `leaseMs` if it holds a job, and otherwise by `idleLeaseMs`. */
export async function renewLease(
  { connection, keys }: Partition,
  identity: string,
  { leaseMs, idleLeaseMs }: { leaseMs: number; idleLeaseMs: number },
): Promise<Renewal> {
  const [now, flat, holding, nextEndInMs] = await runScript<[number, string[], number, number]>(
    connection,
    renew({
      LEASES: keys.leases,
      IN_FLIGHT: keys.inFlight(identity),
      SERIAL: keys.exchange(identity),
      identity,
      leaseMs,
      idleLeaseMs,
      serialMs: SERIAL_MS,
    }),
  );
  const expired = flat.flatMap((value, at) =>
    at % 2 ? [] : [{ identity: value, endedAt: Number(flat[at + 1]) }],
  );
  return { now, expired, isHolding: holding === 1, nextEndInMs };
}

/**
 * Removes a lease that is the caller's own to end, or that has expired. While jobs are still in flight
 * under it, it is left in place as expired, so that they are recovered. Tells whether it is gone.
 */
export async function endLease(
  { connection, keys }: Partition,
  identity: string,
  which: "own" | "expired",
): Promise<boolean> {
  const own = {
    IN_FLIGHT: keys.inFlight(identity),
    SUSPECT: keys.suspect(identity),
    SERIAL: keys.exchange(identity),
  };
  return (await runScript(connection, end({ LEASES: keys.leases, ...own, identity, which }))) === 1;
}

/** Each process that has a lease, and whether that still lasts. */
export async function readLeases({
  connection,
  keys,
}: Partition): Promise<[identity: string, lasts: boolean][]> {
  const flat = await runScript<(string | number)[]>(connection, read({ LEASES: keys.leases }));
  return flat.flatMap((value, at) => (at % 2 ? [] : [[String(value), flat[at + 1] === 1]]));
}
