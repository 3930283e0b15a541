/**
 * How much one request to Redis, or one reply, may hold. Hosts refuse requests past their limits, and Redis
 * drops a client that falls too far behind its replies, so whatever reads or writes many things asks here.
 * One item that is larger than the bound travels alone.
 */
import { RedisError } from "../../errors.ts";
import type { Argument } from "../connection/client.ts";
import type { Connection } from "../connection/connection.ts";
import { Dropped, isReply } from "../connection/failures.ts";

/** Well under Upstash's 10 MB a request. */
const MAX_BYTES = 4 << 20;
/** ElastiCache Serverless takes 3,999. The rest are left for a command's fixed part. */
const MAX_ARGUMENTS = 3900;
const MOST_HALVINGS = 6;
/** No connection's bounds are ever lower. */
export const LEAST_BOUNDS: Size = { args: MAX_ARGUMENTS >> MOST_HALVINGS, bytes: MAX_BYTES >> MOST_HALVINGS };
const REGROW_MS = 10_000;
/** Refusals that a smaller request would meet too. */
const NOT_ABOUT_SIZE = ["OOM", "WRONGTYPE", "NOPERM", "NOAUTH", "WRONGPASS"];

/** The size of a request, or of a part of one. Keys count as arguments. */
export interface Size {
  args: number;
  bytes: number;
}

/** One connection's bounds. They halve after a failure that size may have caused, and grow back with time. */
export class Bounds {
  #halvings = 0;
  #changedAt = 0;

  /** What a request made now may hold. `bytes` bounds its reply too. */
  get size(): Size {
    if (this.#halvings > 0 && performance.now() - this.#changedAt > REGROW_MS) this.#set(this.#halvings - 1);
    return { args: MAX_ARGUMENTS >> this.#halvings, bytes: MAX_BYTES >> this.#halvings };
  }

  /** Cuts items, in order, into runs that each fit in one request. */
  split<Item>(items: readonly Item[], sizeOf: (item: Item) => Size): Item[][] {
    const most = this.size;
    const runs: Item[][] = [];
    let [args, bytes] = [Infinity, Infinity];
    for (const item of items) {
      const size = sizeOf(item);
      if ((args += size.args) > most.args || (bytes += size.bytes) > most.bytes) {
        runs.push([]);
        ({ args, bytes } = size);
      }
      runs.at(-1)!.push(item);
    }
    return runs;
  }

  /** Gives the reply to a request that was made to these bounds, and makes the next one smaller if it fails. */
  async watch<Reply>(request: Promise<Reply>): Promise<Reply> {
    // Requests that fail together count once.
    const halvings = this.#halvings;
    try {
      return await request;
    } catch (error) {
      if (mayBeAboutSize(error)) this.#set(Math.min(Math.max(this.#halvings, halvings + 1), MOST_HALVINGS));
      throw error;
    }
  }

  #set(halvings: number): void {
    this.#halvings = halvings;
    this.#changedAt = performance.now();
  }
}

/** Hosts answer an oversized request with an error of their own wording, or by closing the connection. */
export function mayBeAboutSize(error: unknown): boolean {
  if (isReply(error)) return !NOT_ABOUT_SIZE.some((code) => isReply(error, code));
  return error instanceof Dropped || (error instanceof RedisError && error.mayHaveRun);
}

const boundsByConnection = new WeakMap<Connection, Bounds>();

export function boundsOf(connection: Connection): Bounds {
  let bounds = boundsByConnection.get(connection);
  if (bounds === undefined) boundsByConnection.set(connection, (bounds = new Bounds()));
  return bounds;
}

/** Never less than the true size. Short strings are not measured: no UTF-16 unit takes over three bytes. */
export function bytesOf(argument: Argument): number {
  if (typeof argument !== "string") return argument.length;
  return argument.length < 2048 ? 3 * argument.length : Buffer.byteLength(argument);
}

export function sizeOfArguments(args: readonly Argument[]): Size {
  let bytes = 0;
  for (const argument of args) bytes += bytesOf(argument);
  return { args: args.length, bytes };
}
