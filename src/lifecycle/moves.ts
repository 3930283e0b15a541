/** A move is a transition that is ready for Redis: it knows where the job is, and has every plugin's effects. */
import type { Keys } from "../protocol/keys.ts";
import type { Payload } from "../protocol/payload.ts";
import type { Argument } from "../store/connection/connection.ts";
import type { Size } from "../store/scripts/bounds.ts";
import type { Effect, State, Transition } from "./states.ts";

/** Where a job is. */
export type Source =
  | { state: "new"; kind: "new" }
  | { state: "running"; kind: "hash"; key: string; field: string }
  | { state: State; kind: "zset"; key: string; member: Argument }
  /** A member of a queue, which take-from-queue.lua takes out just before. */
  | { state: "enqueued"; kind: "taken"; member: Argument };

export const NEW: Source = { state: "new", kind: "new" };

export function inFlight(keys: Keys, identity: string, field: string): Source {
  return { state: "running", kind: "hash", key: keys.inFlight(identity), field };
}

/** A job that a worker holds. For one that succeeded and uses no plugin, this stands in for a move. */
export interface HeldJob {
  /** In the in-flight record. */
  readonly field: string;
  /** As its run has it. Like `text`, it is there only once the job has been read. */
  readonly job: { readonly jid: string; readonly payload: Payload };
  readonly text: string;
  /** `text`, as bytes. */
  readonly bytes: Buffer;
  /** By `performance.now()`. */
  readonly startedAt: number;
  /** How long it ran, once it has. Until then, and if it never starts, -1. */
  readonly ranMs: number;
  /** As `Run.extraBytes`. */
  readonly extraBytes: number;
}

/** It happens whole or not at all. Sent twice, it finds its source empty. */
export interface Move {
  source: Source;
  transition: Transition;
  effects: readonly Effect[];
  /** Set if the worker that holds the job makes the move. */
  held: HeldJob | undefined;
  /** At least what it adds to a request. */
  size: Size;
}

/** All that one request moves. In Lua, the jobs are numbered from 1: those of `moves`, and then `succeeded`. */
export interface MoveRequest {
  moves: readonly Move[];
  succeeded: readonly HeldJob[];
  /** The record that holds `succeeded`. */
  inFlightKey: string | undefined;
  /** Whether Lua may start further transitions, before this plugin's effects run. */
  isOpenEnded: boolean;
}

/**
 * "moved"; "gone" if the job was not at its source; "blocked" if a key has the wrong type, and the job is left
 * where it was; or what a guard returned.
 */
export type MoveStatus = "moved" | "gone" | "blocked" | (string & {});

export interface MoveResults {
  /** One for each move, in order. */
  statuses: MoveStatus[];
  /** What Redis said of effects that failed, such as on a key of the wrong type, with each one's move. */
  effectErrors: { index: number; message: string }[];
}
