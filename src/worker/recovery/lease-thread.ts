/**
 * A thread that works while a job blocks the event loop. It renews the process's leases, reports other processes'
 * expired ones, returns claimed jobs that are stuck behind the block, and tells dashboards of it. It also does the
 * process's last writes while the main thread waits.
 *
 * Its connections carry the worker's subscriptions. Redis drops a subscriber that is 32 MB behind, and no job's
 * text travels here.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import { ignore, within } from "../../base/async.ts";
import { toError } from "../../base/thrown.ts";
import { Lifecycle } from "../../lifecycle/lifecycle.ts";
import { inFlight } from "../../lifecycle/moves.ts";
import { adoptSettings } from "../../store/connection/handover.ts";
import { inFlightFields, parseInFlightField } from "../../store/fetching/in-flight.ts";
import { noteBlocked } from "../../store/fleet/heartbeat.ts";
import { endLease, renewLease } from "../../store/fleet/leases.ts";
import { ScriptRequest } from "../../store/scripts/request.ts";
import { type Partition, Store } from "../../store/store.ts";
import { sampleWhileBlocked } from "../running/loop-sampler.ts";
import { LeaseClock } from "./lease-clock.ts";
import type { FinalFlush, LeaseMessage, LeaseThreadData } from "./lease.ts";
import { SharedClaims } from "./shared-claims.ts";

const RETRY_MS = 50;
/** Long enough for live workers to reconnect, should there have been an outage that this one did not see. */
const SHORT_GRACE_MS = 3000;
/** The main thread's pulse comes at least once a second. */
const BLOCKED_AFTER_MS = 2000;
const FIRST_RENEWAL_MS = 500;

const { storeSettings, identity, leaseMs, idleMs, notifiedQueues, memory, clockMemory, monitorMemory } =
  workerData as LeaseThreadData;
const renewEveryMs = Math.min(leaseMs / 5, 2000);
const tickMs = Math.min(renewEveryMs, 500);
/** A gap this long between renewals, on Redis's clock, could have cost a live worker its lease too. */
const outageMs = renewEveryMs * 2.5;
/** A process that holds no job renews less often. It still does so once a lease, to learn when others' leases end. */
const idleEveryMs = Math.max(outageMs, Math.min(idleMs, leaseMs));
const terms = { leaseMs, idleLeaseMs: leaseMs + idleEveryMs - renewEveryMs };
const store = new Store(adoptSettings(storeSettings), { isChecked: true });
/** Plugins live in the main thread. */
const lifecycle = new Lifecycle({});
const shared = new SharedClaims(memory);
const port = parentPort!;
const queuesHeard = new Set<string>();
let hasEnded = false;
let isBlocked = false;

function tell(message: LeaseMessage): void {
  port.postMessage(message);
}

function listenForNotifications({ connection, keys, index: partition }: Partition): void {
  connection.onSubscribeRefused = (reason) => tell({ kind: "fault", partition, reason });
  connection.subscribe(keys.notifications, (message) => tell({ kind: "notification", partition, message }));
}

function listenForPushes(queue: string): void {
  if (queuesHeard.has(queue)) return;
  queuesHeard.add(queue);
  for (const { connection, keys, index: partition } of store.partitions)
    connection.subscribe(keys.pushed(queue), () =>
      tell({ kind: "notification", partition, message: `pushed ${queue}` }),
    );
}

async function keepLease(partition: Partition, onTried: () => void): Promise<void> {
  const clock = new LeaseClock(clockMemory, partition.index, leaseMs);
  let renewedAt: number | undefined;
  let judgeFrom = 0;
  let failures = 0;
  let sleptMs = 0;
  while (!hasEnded) {
    const [sentAt, claims] = [performance.now(), shared.claims];
    let [waitMs, idleWaitMs] = [RETRY_MS, 0];
    try {
      const { now, expired, isHolding, nextEndInMs } = await renewLease(partition, identity, terms);
      clock.confirm(sentAt);
      const gapMs = renewedAt === undefined ? undefined : Math.abs(now - renewedAt);
      if (gapMs !== undefined && gapMs > outageMs + Math.max(0, sleptMs - renewEveryMs))
        judgeFrom = now + leaseMs;
      else if (gapMs === undefined || (sleptMs > outageMs && expired.length > 0))
        judgeFrom = Math.max(judgeFrom, now + Math.min(leaseMs, SHORT_GRACE_MS));
      renewedAt = now;
      // A score of 0 is a lease that its owner gave up, which needs no grace.
      const dead = expired
        .filter(({ endedAt }) => endedAt === 0 || now >= judgeFrom)
        .map((lease) => lease.identity);
      tell({ kind: "renewed", partition: partition.index, isHolding, expired: dead });
      failures = 0;
      waitMs =
        now < judgeFrom && expired.length > 0 ? Math.min(renewEveryMs, judgeFrom - now + 1) : renewEveryMs;
      if (!isHolding && expired.length === 0) idleWaitMs = Math.min(idleEveryMs, nextEndInMs);
    } catch (thrown) {
      // A single failure may be the tail of an outage whose end the main thread has already logged.
      if (++failures > 1)
        tell({ kind: "failed", partition: partition.index, reason: toError(thrown).message });
    }
    onTried();
    await sleep((sleptMs = waitMs));
    while (sleptMs < idleWaitMs && shared.claims === claims && !isBlocked) {
      const stepMs = Math.min(tickMs, idleWaitMs - sleptMs);
      await sleep(stepMs);
      sleptMs += stepMs;
    }
  }
}

/** Counts ticks, not time, so that a process that was frozen as a whole does not look blocked. */
async function watchEventLoop(): Promise<void> {
  const returns = store.partitions.map(returnerFor);
  const report = blockReporter();
  for (let pulses = -1, silentMs = 0; !hasEnded; await sleep(tickMs)) {
    silentMs = shared.pulses === pulses ? silentMs + tickMs : 0;
    pulses = shared.pulses;
    isBlocked = silentMs >= BLOCKED_AFTER_MS;
    if (isBlocked) for (const returnUnstarted of returns) returnUnstarted();
    report(isBlocked ? silentMs : 0);
  }
}

/** Gives a function that tells dashboards of a block, and of its end until Redis has confirmed that. */
function blockReporter(): (blockedMs: number) => void {
  let mayBeNoted = false;
  let noting: Promise<unknown> | undefined;
  return (blockedMs) => {
    if (!(mayBeNoted ||= blockedMs > 0)) return;
    noting ??= noteBlocked(store.home, identity, blockedMs)
      .then(() => (mayBeNoted = blockedMs > 0), ignore)
      .finally(() => (noting = undefined));
  };
}

/** Gives a function that puts the jobs which have not started back at the front of their queues. */
function returnerFor(partition: Partition): () => void {
  /** Taken from the main thread, and perhaps still in flight. If a move fails, either thread makes it later. */
  let taken = new Set<string>();
  let returning: Promise<void> | undefined;
  const returnAll = async (): Promise<void> => {
    const fields = await inFlightFields(partition, identity);
    taken = new Set(fields.filter((field) => taken.has(field) || shared.take(parseInFlightField(field).id)));
    const moves = Array.from(taken, (field) =>
      lifecycle.move(partition.keys, inFlight(partition.keys, identity, field), {
        cause: "requeue",
        to: "enqueued",
        queue: parseInFlightField(field).queue,
      }),
    );
    await lifecycle.apply(partition, moves);
  };
  return () => {
    returning ??= returnAll()
      .catch(ignore)
      .finally(() => (returning = undefined));
  };
}

/** A copy from another thread has lost its class, and its Buffers have become plain arrays of bytes. */
function revived(copy: ScriptRequest): ScriptRequest {
  const texts = copy.texts.map((text) => (typeof text === "string" ? text : Buffer.from(text)));
  return Object.assign(new ScriptRequest(), copy, { texts });
}

async function flush({ requests, done }: FinalFlush): Promise<void> {
  hasEnded = true;
  await Promise.allSettled(
    store.partitions.map(async (partition) => {
      for (const { call, request } of requests[partition.index]!)
        await revived(request).run(partition.connection, call);
      await endLease(partition, identity, "own");
    }),
  );
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
}

port.on("message", (message: FinalFlush | string) =>
  typeof message === "string" ? listenForPushes(message) : void flush(message),
);
store.partitions.forEach(listenForNotifications);
notifiedQueues.forEach(listenForPushes);
// The subscriptions go out before the first renewal, so once that is answered no message is missed.
const firstTries = store.partitions.map(
  (each) => new Promise<void>((onTried) => void keepLease(each, onTried)),
);
void within(FIRST_RENEWAL_MS, Promise.all(firstTries)).then(() => tell({ kind: "ready" }));
void watchEventLoop();
if (monitorMemory !== undefined) sampleWhileBlocked(identity, monitorMemory).catch(ignore);
