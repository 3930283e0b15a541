/**
 * The one door through which jobs change their state. It turns a transition into a move, with the effects of every
 * plugin, and sends moves to Redis. Three transitions pass it by, to cost nothing: an enqueue that has no delay,
 * priority or effect, which is a bare LPUSH; the claim; and the requeue of a job that was never read.
 */
import { TandemError } from "../errors.ts";
import type { Keys } from "../protocol/keys.ts";
import type { Payload } from "../protocol/payload.ts";
import { attemptOf } from "../protocol/retry.ts";
import { boundsOf } from "../store/scripts/bounds.ts";
import type { LuaCall, LuaValue } from "../store/scripts/lua.ts";
import type { ScriptOptions, ScriptRequest } from "../store/scripts/request.ts";
import type { Partition } from "../store/store.ts";
import filterClaims from "./filter-claims.lua";
import { sizeOfMove } from "./move-size.ts";
import { MoveBatch, type MovesReply } from "./move-batch.ts";
import makeMoves from "./moves.lua";
import type { HeldJob, Move, MoveRequest, MoveResults, Source } from "./moves.ts";
import { type Change, type Effect, type Transition, TRANSITIONS } from "./states.ts";

/** The hooks of a plugin that give effects. They must not throw, and may be called twice for one transition. */
export interface TransitionHooks {
  /**
   * Effects for one transition of a job that has a `tq` field. The process may not know the job's definition, so
   * all that this needs must be in the payload.
   */
  onTransition?(transition: Transition & { job: Payload }, keys: Keys): readonly Effect[] | undefined;
  /**
   * Effects for a whole request, whatever its jobs. They run after its moves, and moves.lua tells them which were
   * made. They may send `OBSERVED_BYTES` of each job's text.
   */
  onTransitions?(request: MoveRequest, keys: Keys): readonly Effect[] | undefined;
  /**
   * Lua that sees jobs as they leave their queue, in that order, before any worker does. It finds `{ queue, jobs }`
   * in `lifecycle.claimed`, and may take a job: it calls `lifecycle.park`, and sets that job's entry to false. It
   * runs for every job that this worker claims, so give it only if the app has a job that needs it.
   */
  onClaim?(keys: Keys): LuaCall | undefined;
}

/** How long the dead set keeps a job, and how many it keeps. */
export interface DeadLimits {
  maxAgeMs: number;
  maxJobs: number | undefined;
}

/** What a request does besides its moves. */
interface More {
  /** They are in the in-flight record at `key`. */
  succeeded?: readonly HeldJob[];
  key?: string;
  action?: LuaCall;
}

export const OBSERVED_BYTES = 8192;

const NO_EFFECTS: readonly Effect[] = [];

/** Lua can start a transition only through `invoke`, or through a member of `lifecycle` that is more than data. */
const STARTS_TRANSITIONS = /\binvoke\b|\blifecycle\b(?!\.(made|madeBy|missed|aliases)\b)/;
const verdicts = new Map<string, boolean>();

function mayMoveJobs({ source }: LuaCall): boolean {
  let verdict = verdicts.get(source);
  if (verdict === undefined) verdicts.set(source, (verdict = STARTS_TRANSITIONS.test(source)));
  return verdict;
}

/** A death may trim the dead set. */
function mayStartMore({ transition, effects }: Move): boolean {
  return transition.to === "dead" || effects.some(mayMoveJobs);
}

/** For each hook, the plugins that have it. Most have none, and jobs should not pay for asking them. */
function byHook(plugins: readonly TransitionHooks[]): Record<keyof TransitionHooks, TransitionHooks[]> {
  const having = (hook: keyof TransitionHooks): TransitionHooks[] => plugins.filter((each) => each[hook]);
  return {
    onTransition: having("onTransition"),
    onTransitions: having("onTransitions"),
    onClaim: having("onClaim"),
  };
}

export class Lifecycle {
  #hooks = byHook([]);
  readonly #config: { readonly deadLimits?: DeadLimits };

  /** `config` is read afresh each time, since it may change. */
  constructor(config: { readonly deadLimits?: DeadLimits }) {
    this.#config = config;
  }

  setPlugins(plugins: readonly TransitionHooks[]): void {
    this.#hooks = byHook(plugins);
  }

  move(keys: Keys, source: Source, change: Change, held?: HeldJob): Move {
    const { cause, job } = change;
    if (!(TRANSITIONS[cause].from as readonly string[]).includes(source.state))
      throw new TandemError(`A job that is ${source.state} has no transition named ${cause}.`);
    // With every field, all transitions have one hidden class, which keeps whatever reads them quick.
    const transition = {
      from: source.state,
      attempt: job === undefined ? 1 : attemptOf(job),
      cause,
      to: change.to,
      job,
      text: change.text,
      queue: change.queue,
      due: change.due,
      waitList: change.waitList,
      value: change.value,
      error: change.error,
      backtrace: change.backtrace,
      effects: change.effects,
    } satisfies Record<keyof Transition, unknown> as Transition;
    let effects = change.effects ?? NO_EFFECTS;
    if (job?.tq !== undefined && cause !== "update") {
      for (const plugin of this.#hooks.onTransition) {
        const more = plugin.onTransition!(transition as Transition & { job: Payload }, keys);
        if (more !== undefined) effects = effects.length === 0 ? more : effects.concat(more);
      }
    }
    return { source, transition, effects, held, size: sizeOfMove(source, transition, effects) };
  }

  /** Cuts moves, in order, into batches that each fit in one request. */
  split({ keys, connection }: Partition, moves: readonly Move[]): MoveBatch[] {
    const most = boundsOf(connection).size;
    const batches: MoveBatch[] = [];
    for (let start = 0; start < moves.length; start += batches.at(-1)!.moves.length)
      batches.push(new MoveBatch(keys, moves, most, start));
    return batches;
  }

  /** The call that makes a batch's moves, and those of `more`. */
  callOf(keys: Keys, batch: MoveBatch, { key, succeeded = [], action }: More = {}): LuaCall {
    const { moves } = batch;
    const isOpenEnded = action !== undefined || moves.some(mayStartMore);
    const observers = this.#observe(keys, { moves, succeeded, inFlightKey: key, isOpenEnded });
    return makeMoves({
      QUEUES: keys.queues,
      DEAD: keys.dead,
      channel: keys.notifications,
      prioritizedPrefix: keys.prioritized(""),
      routes: batch.routes,
      succeeded: succeeded.length > 0 && { key, fields: succeeded.map(({ field }) => field) },
      action: action && batch.encodeCall(action),
      deadLimits: this.#config.deadLimits,
      observers: batch.encode(observers),
    });
  }

  #observe(keys: Keys, request: MoveRequest): Effect[] {
    const observers: Effect[] = [];
    for (const plugin of this.#hooks.onTransitions) {
      for (const effect of plugin.onTransitions!(request, keys) ?? NO_EFFECTS) {
        observers.push(effect);
        request.isOpenEnded ||= mayMoveJobs(effect);
      }
    }
    return observers;
  }

  /** Whether no plugin has anything to do in the same step as these moves. */
  isUnobserved(keys: Keys, moves: readonly Move[]): boolean {
    if (moves.some(({ effects }) => effects.length > 0)) return false;
    const request = { moves, succeeded: [], inFlightKey: undefined, isOpenEnded: false };
    return this.#hooks.onTransitions.every((plugin) => !plugin.onTransitions!(request, keys)?.length);
  }

  filtersClaims(keys: Keys): boolean {
    return this.#hooks.onClaim.some((plugin) => plugin.onClaim!(keys) !== undefined);
  }

  /** The plugins' `onClaim`, if any has one, as a call in `request` of filter-claims.lua. */
  claimFilter(keys: Keys, request: ScriptRequest): LuaValue[] | false {
    const filters: LuaValue[] = [];
    for (const plugin of this.#hooks.onClaim) {
      const action = plugin.onClaim!(keys);
      if (action === undefined) continue;
      const noMoves = new MoveBatch(keys, [], { args: 0, bytes: 0 }, 0, request);
      filters.push(request.encode(this.callOf(keys, noMoves, { action })));
    }
    return filters.length > 0 && request.encode(filterClaims({ filters }));
  }

  /** Makes a batch's moves, in order, as one atomic step. */
  async send(
    { keys, connection }: Partition,
    batch: MoveBatch,
    options?: ScriptOptions,
  ): Promise<MoveResults> {
    const call = this.callOf(keys, batch);
    return batch.results(await batch.request.run<MovesReply>(connection, call, { ...options, bytes: true }));
  }

  /** Makes the moves, in order, in as many requests as they need. If it rejects, some may have been made. */
  async apply(partition: Partition, moves: readonly Move[]): Promise<MoveResults> {
    const results = await Promise.all(
      this.split(partition, moves).map((batch) => this.send(partition, batch)),
    );
    return {
      statuses: results.flatMap(({ statuses }) => statuses),
      effectErrors: results.flatMap(({ effectErrors }) => effectErrors),
    };
  }

  /** Runs Lua that has no job to go with, but may start transitions itself. Gives the string that it returns. */
  async run({ keys, connection }: Partition, action: LuaCall, options?: ScriptOptions): Promise<string> {
    const batch = new MoveBatch(keys, [], boundsOf(connection).size);
    const call = this.callOf(keys, batch, { action });
    return String((await batch.request.run<MovesReply>(connection, call, options))[2]);
  }
}
