/**
 * Frees the keys of jobs that left without a word, as when Sidekiq's Web UI deletes them. A holder that has not
 * moved lately is looked for by its jid, and else in one search for all. It is lost if two searches miss it and it still has not moved.
 */
import {
  allInFlight,
  deferred,
  liveJobs,
  type Partition,
  readJob,
  runScript,
  type Runtime,
  SECOND_SEARCH_MS,
  setTimeout,
} from "../../plugin/index.ts";
import setCheck from "./set-check.lua";
import { holdersPerPage, jidIn, orderKeys, orderOf, releaseEffect } from "./store.ts";
import readSuspects from "./suspects.lua";

const CHECK_EVERY_MS = 5000;
/** Where searches are long, the pause after one is this many times as long, up to the limit below. */
const PAUSE_PER_SEARCH = 30;
const LONGEST_PAUSE_MS = 600_000;
/** If the worker dies meanwhile, another starts over after this long. */
const CHECK_WITHIN_MS = 60_000;
/** For more suspects, one search is likely to cost less than a look-up for each. */
const MOST_LOOKUPS = 1000;

/** The records of holders, by their limits. */
type Suspects = Map<string, string>;

/** Keeps other workers from checking while this one does. */
export function beginCheck(partition: Partition): Promise<unknown> {
  return checkIn(partition, CHECK_WITHIN_MS);
}

export async function freeLostKeys(
  runtime: Runtime,
  partition: Partition,
  signal: AbortSignal,
): Promise<void> {
  const startedAt = performance.now();
  const suspects = await suspectsOn(partition);
  await search(runtime, partition, suspects, signal);
  const pauseMs = Math.min(PAUSE_PER_SEARCH * (performance.now() - startedAt), LONGEST_PAUSE_MS);
  if (suspects.size > 0 && !signal.aborted) {
    const { promise, resolve } = deferred();
    setTimeout(resolve, SECOND_SEARCH_MS);
    await promise;
    await search(runtime, partition, suspects, signal);
  }
  for (const [limit, record] of suspects) {
    if (signal.aborted) break;
    const jid = jidIn(record);
    const call = releaseEffect(partition.keys, { limits: [limit], jids: [jid], records: [record] });
    if ((await runtime.lifecycle.run(partition, call)) === "1")
      runtime.log.warn({ jid }, "An ordered job has left Redis without ending, so the jobs behind it go on");
  }
  await checkIn(partition, Math.max(CHECK_EVERY_MS, pauseMs));
}

function checkIn({ connection, keys }: Partition, inMs: number): Promise<unknown> {
  return runScript(
    connection,
    setCheck({ ORDER: orderKeys.holders(keys), TIMERS: orderKeys.timers(keys), inMs }),
  );
}

async function suspectsOn(partition: Partition): Promise<Suspects> {
  const { connection, keys } = partition;
  const sets = { ORDER: orderKeys.holders(keys), RETRY: keys.retry, SCHEDULE: keys.schedule };
  const suspects: Suspects = new Map();
  let cursor = "0";
  do {
    const call = readSuspects({ cursor, count: holdersPerPage(partition), ...sets });
    const [next, page] = await runScript<[string, [string, string][]]>(connection, call);
    for (const [limit, record] of page) suspects.set(limit, record);
    cursor = next;
  } while (cursor !== "0");
  return suspects;
}

/** Removes the suspects that it finds. */
async function search(
  runtime: Runtime,
  partition: Partition,
  suspects: Suspects,
  signal: AbortSignal,
): Promise<void> {
  if (suspects.size === 0) return;
  for await (const jobs of possibleHolders(runtime, partition, suspects)) {
    for (const { bytes } of jobs) {
      const stored = bytes.includes('"order"') ? readJob(bytes) : undefined;
      if (stored?.text === undefined) continue;
      const limit = orderOf(stored.payload) ?? "";
      if (jidIn(suspects.get(limit) ?? "") === stored.payload.jid) suspects.delete(limit);
    }
    if (suspects.size === 0 || signal.aborted) return;
  }
}

async function* possibleHolders(
  runtime: Runtime,
  partition: Partition,
  suspects: Suspects,
): AsyncGenerator<{ bytes: Buffer }[]> {
  const behindHolders = orderKeys.waiting(partition.keys, "");
  // The cheap places come first, since the search stops once it has found every suspect.
  yield* allInFlight(partition);
  for (const record of suspects.size <= MOST_LOOKUPS ? suspects.values() : []) {
    const found = await runtime.jobs.find(jidIn(record), { partition, isListed: true });
    yield found === undefined || found.state === "dead" || found.key?.startsWith(behindHolders)
      ? []
      : [found.member];
  }
  yield* liveJobs(runtime, partition, (key) => key.startsWith(behindHolders));
}
