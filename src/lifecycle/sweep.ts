/** Goes through a job list while it changes, and moves some of its jobs, each in one atomic step. */
import { ignore } from "../base/async.ts";
import { RedisError } from "../errors.ts";
import type { Cursor, JobList, Member } from "../store/lists/job-list.ts";
import { ListCursor } from "../store/lists/read-queue.ts";
import { SortedCursor } from "../store/lists/read-sorted-set.ts";
import { boundsOf } from "../store/scripts/bounds.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { MoveBatch, type MovesReply } from "./move-batch.ts";
import type { MoveResults } from "./moves.ts";
import type { Change, State } from "./states.ts";
import takeFromQueue from "./take-from-queue.lua";

/** A job list, and the state of the jobs in it. */
export interface StateList extends JobList {
  readonly state: State;
}

/** What is to become of a member. */
export type Plan = Change & {
  /** Called, and waited for, once it has happened. */
  afterwards?: () => Promise<void>;
};

export interface Sweep {
  /** Gives `undefined` for a member that is to stay. */
  plan(member: Member): Plan | undefined | Promise<Plan | undefined>;
  /** Called after each read and its moves. Returning true ends the sweep. */
  onBatch(counts: { scanned: number; moved: number; refused: number }): boolean;
}

interface Planned {
  member: Member;
  move: Plan;
}

/** Marking a job in a list walks the list's nodes up to it, so fewer are marked at a time the deeper they lie. */
const MARKED_DEPTH_PER_STEP = 75_000_000;

/** Reads a job list from end to end, in short commands. */
export function cursorOn(jobList: JobList, reverse = false): Cursor {
  return jobList.type === "list" ? new ListCursor(jobList) : new SortedCursor(jobList, reverse);
}

/** The same, for a loop. */
export async function* pagesOf(jobList: JobList): AsyncGenerator<Member[]> {
  for (let cursor = cursorOn(jobList), members; (members = await cursor.next()).length > 0;) yield members;
}

/** Goes through a job list and moves the members that have a plan, each atomically. */
export function sweep(lifecycle: Lifecycle, jobList: StateList, task: Sweep): Promise<void> {
  return jobList.type === "list"
    ? sweepList(lifecycle, jobList, task)
    : sweepSorted(lifecycle, jobList, task);
}

/** Moves one member that was seen earlier. Tells whether it moved, was refused, or has left. */
export async function moveMember(
  lifecycle: Lifecycle,
  jobList: StateList,
  member: Member,
  move: Plan,
): Promise<"moved" | "refused" | "gone"> {
  const planned = [{ member, move }];
  const total = await tally(
    planned,
    await (jobList.type === "list"
      ? takeSome(lifecycle, jobList, planned)
      : moveSorted(lifecycle, jobList, planned)),
  );
  if (jobList.type === "list" && total.gone.length > 0) {
    await chase(lifecycle, jobList, total.gone, ({ moved, refused }) => {
      total.moved += moved;
      total.refused += refused;
      return false;
    });
  }
  return total.moved > 0 ? "moved" : total.refused > 0 ? "refused" : "gone";
}

/** Redis makes one batch's moves while the next batch is planned. */
async function sweepSorted(lifecycle: Lifecycle, jobList: StateList, task: Sweep): Promise<void> {
  const cursor = new SortedCursor(jobList);
  let moving = Promise.resolve(false);
  try {
    for (let members = await cursor.next(); members.length > 0;) {
      const scanned = members.length;
      const planned = await planAll(members, task);
      if (await moving) return;
      const reading = cursor.next();
      moving = moveSorted(lifecycle, jobList, planned).then(async (results) =>
        task.onBatch({ scanned, ...(await tally(planned, results)) }),
      );
      moving.catch(ignore);
      members = await reading;
    }
  } finally {
    await moving;
  }
}

async function sweepList(
  lifecycle: Lifecycle,
  jobList: StateList,
  task: Sweep,
  ahead?: number,
): Promise<void> {
  const cursor = new ListCursor(jobList, ahead);
  const strays: Planned[] = [];
  for (let members; (members = await cursor.next()).length > 0;) {
    const planned = await planAll(members, task);
    const { moved, refused, gone } = await tally(planned, await takeSome(lifecycle, jobList, planned));
    cursor.removed(moved + refused);
    strays.push(...gone);
    if (task.onBatch({ scanned: members.length, moved, refused })) return;
  }
  if (strays.length > 0)
    await chase(lifecycle, jobList, strays, (counts) => task.onBatch({ ...counts, scanned: 0 }));
}

/** A job that is not where it was seen has either left, or been pushed far along. Only another look can tell. */
function chase(
  lifecycle: Lifecycle,
  jobList: StateList,
  strays: readonly Planned[],
  onBatch: Sweep["onBatch"],
): Promise<void> {
  const plans = new Map(strays.map(({ member, move }) => [member.bytes.toString("latin1"), move]));
  let left = strays.length;
  const ahead = strays.reduce((most, { member }) => Math.max(most, member.score), 0);
  const task: Sweep = {
    plan: ({ bytes }) => plans.get(bytes.toString("latin1")),
    onBatch: (counts) => onBatch(counts) || (left -= counts.moved + counts.refused) <= 0,
  };
  return sweepList(lifecycle, jobList, task, ahead);
}

async function planAll(members: readonly Member[], task: Sweep): Promise<Planned[]> {
  const moves = await Promise.all(members.map(async (member) => task.plan(member)));
  return members.flatMap((member, at) => (moves[at] === undefined ? [] : [{ member, move: moves[at] }]));
}

function moveSorted(
  lifecycle: Lifecycle,
  jobList: StateList,
  planned: readonly Planned[],
): Promise<MoveResults> {
  const { partition, key, state } = jobList;
  const moves = planned.map(({ member, move }) =>
    lifecycle.move(partition.keys, { state, kind: "zset", key, member: member.bytes }, move),
  );
  return lifecycle.apply(partition, moves);
}

/** A member that is no longer near where it was seen is "gone". One whose move is refused goes to the front. */
async function takeSome(
  lifecycle: Lifecycle,
  jobList: JobList,
  planned: readonly Planned[],
): Promise<MoveResults> {
  const { keys, connection } = jobList.partition;
  const results: MoveResults = { statuses: [], effectErrors: [] };
  const moves = planned.map(({ member, move }) =>
    lifecycle.move(keys, { state: "enqueued", kind: "taken", member: member.bytes }, move),
  );
  for (let done, removed = 0; (done = results.statuses.length) < planned.length;) {
    const { index, score } = planned[done]!.member;
    const perStep = Math.ceil(MARKED_DEPTH_PER_STEP / (1 + Math.min(index, score)));
    const batch = new MoveBatch(keys, moves.slice(done, done + perStep), boundsOf(connection).size);
    const call = takeFromQueue({
      QUEUE: jobList.key,
      index: index - removed,
      ahead: score,
      span: planned[done + batch.moves.length - 1]!.member.index - index + 1,
      refs: batch.refs,
      moves: batch.request.encode(lifecycle.callOf(keys, batch)),
    });
    const { statuses, effectErrors } = batch.results(
      await batch.request.run<MovesReply>(connection, call, { bytes: true }),
    );
    removed += statuses.filter((status) => status !== "gone").length;
    results.statuses.push(...statuses);
    results.effectErrors.push(...effectErrors);
  }
  return results;
}

async function tally(
  planned: readonly Planned[],
  { statuses, effectErrors }: MoveResults,
): Promise<{ moved: number; refused: number; gone: Planned[] }> {
  const counts = { moved: 0, refused: 0, gone: [] as Planned[] };
  const sequels: Promise<void>[] = [];
  planned.forEach((each, at) => {
    if (statuses[at] === "gone") counts.gone.push(each);
    else if (statuses[at] !== "moved") counts.refused++;
    else {
      counts.moved++;
      if (each.move.afterwards) sequels.push(each.move.afterwards());
    }
  });
  await Promise.all(sequels);
  if (effectErrors.length > 0)
    throw new RedisError(`Redis refused a step of a job's move: ${effectErrors[0]!.message}`, true);
  return counts;
}
