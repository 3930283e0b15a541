/** The search that shows a job to have left Redis without ending, as when Sidekiq's Web UI deletes it. */
import { waitingLists } from "../core/job-lists.ts";
import type { Runtime } from "../core/plugin.ts";
import { pagesOf } from "../lifecycle/sweep.ts";
import { allInFlight } from "../store/fetching/in-flight.ts";
import type { Partition } from "../store/store.ts";

/** Ruby moves a due job in two steps, between which it is nowhere. So a search that misses one is made again. */
export const SECOND_SEARCH_MS = 1000;

/** The jobs that wait or run on a partition, in pages, less those of the lists that it `skips`. */
export async function* liveJobs(
  runtime: Runtime,
  partition: Partition,
  skips: (key: string) => boolean,
): AsyncGenerator<{ bytes: Buffer }[]> {
  for await (const list of waitingLists(runtime, partition)) if (!skips(list.key)) yield* pagesOf(list);
  // Last, so that a job that is claimed meanwhile is still found.
  yield* allInFlight(partition);
}
