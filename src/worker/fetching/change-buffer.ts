/**
 * The changes to held jobs that have yet to be sent, each job's in order. They are encoded in parts as soon as
 * enough have gathered, so that this is done while Redis makes the last exchange, and not between two of them.
 */
import type { MoveBatch } from "../../lifecycle/move-batch.ts";
import type { Move, MoveStatus } from "../../lifecycle/moves.ts";
import { LEAST_BOUNDS, type Size } from "../../store/scripts/bounds.ts";
import type { EncodedCall } from "../../store/scripts/request.ts";
import type { Claim } from "../running/claim.ts";

/** Each part costs Redis some commands of its own. */
const FEWEST_IN_PART = 48;
/** So that several that are encoded ahead fit in one request. */
const PARTS_PER_REQUEST = 4;

export interface PendingMove {
  claim: Claim;
  move: Move;
  resolve: (status: MoveStatus) => void;
  /** An earlier try got no reply, so finding the job gone most likely means that it was moved then. */
  inDoubt?: boolean;
}

/** Some moves, and then some plain jobs that have succeeded, as one call. */
export interface Part {
  call: EncodedCall;
  batch: MoveBatch;
  moves: PendingMove[];
  /** The ids of the jobs that succeeded. */
  ids: number[];
  /**
   * Those jobs, in case the part has to be taken apart. It lets them go if it fits in any request and need not follow
   * any move: thousands can be waiting, and they would keep the garbage collector busy.
   */
  succeeded: Claim[] | undefined;
}

interface BufferContext {
  /** What a request may hold now. */
  bounds(): Size;
  /** Encodes all of `succeeded`, and the first moves that fit. */
  encode(moves: Move[], succeeded: Claim[], most: Size): Pick<Part, "call" | "batch">;
}

export class ChangeBuffer {
  readonly #context: BufferContext;
  /** These come before the rest. */
  #parts: Part[] = [];
  #moves: PendingMove[] = [];
  #succeeded: Claim[] = [];
  /** What the plugins may send of the successes since the last part. */
  #newBytes = 0;

  constructor(context: BufferContext) {
    this.#context = context;
  }

  get hasMoves(): boolean {
    return this.#moves.length > 0 || this.#parts.some(({ moves }) => moves.length > 0);
  }

  get isEmpty(): boolean {
    return this.#parts.length + this.#moves.length + this.#succeeded.length === 0;
  }

  /** The ids of the plain jobs that have succeeded. */
  get ids(): number[] {
    return [...this.#parts.flatMap(({ ids }) => ids), ...this.#succeeded.map(({ id }) => id)];
  }

  addMove(pending: PendingMove): void {
    pending.claim.hasMoves = true;
    this.#moves.push(pending);
  }

  addSuccess(claim: Claim): void {
    this.#succeeded.push(claim);
    // A little short of the smallest request, which has to hold their fields too.
    if ((this.#newBytes += claim.observedBytes) > 0.9 * LEAST_BOUNDS.bytes) this.encodeAhead();
  }

  /** Encodes a part, if there is enough for one. */
  encodeAhead(): void {
    if (this.#moves.length + this.#succeeded.length < FEWEST_IN_PART) return;
    const { args, bytes } = this.#context.bounds();
    try {
      this.#encodePart({ args: args / PARTS_PER_REQUEST, bytes: bytes / PARTS_PER_REQUEST });
    } catch {
      // A plugin has thrown. It will again in `take`, whose caller reports that.
      this.#newBytes = 0;
    }
  }

  /** Takes as many parts as fit in a request of this size, and at least one if there is any change. */
  take({ args, bytes }: Size): Part[] {
    let count = 0;
    for (; count === 0 || (args > 0 && bytes > 0); count++) {
      if (count === this.#parts.length) {
        if (this.#moves.length + this.#succeeded.length === 0) break;
        this.#encodePart({ args, bytes });
      }
      const { size } = this.#parts[count]!.call;
      args -= size.args;
      bytes -= size.bytes;
      if (count > 0 && (args < 0 || bytes < 0)) break;
    }
    return this.#parts.splice(0, count);
  }

  /** Puts parts back ahead of newer changes. Most are taken apart, since the next request may have to be smaller. */
  restore(taken: Part[]): void {
    const parts = taken.concat(this.#parts);
    this.#parts = parts.filter(({ succeeded }) => succeeded === undefined);
    this.#moves = parts.flatMap(({ moves }) => moves).concat(this.#moves);
    this.#succeeded = parts.flatMap(({ succeeded = [] }) => succeeded).concat(this.#succeeded);
  }

  /** Takes out one job's moves, just after `restore`. Gives a function that puts them back, ahead of newer ones. */
  setAside(claim: Claim): () => void {
    const own = this.#moves.filter((pending) => pending.claim === claim);
    this.#moves = this.#moves.filter((pending) => pending.claim !== claim);
    return () => {
      this.restore([]);
      this.#moves = own.concat(this.#moves);
    };
  }

  /** Changes nothing if a plugin throws. */
  #encodePart(most: Size): void {
    const succeeded = fitting(this.#succeeded, (claim) => claim, most.args, most.bytes / 2);
    const candidates = fitting(this.#moves, ({ claim }) => claim, most.args, most.bytes / 4);
    const { call, batch } = this.#context.encode(
      candidates.map(({ move }) => move),
      succeeded,
      most,
    );
    const moves = this.#moves.splice(0, batch.moves.length);
    const { args, bytes } = call.size;
    const fitsAnywhere = bytes <= LEAST_BOUNDS.bytes && args <= LEAST_BOUNDS.args;
    const staysWhole = fitsAnywhere && moves.length === 0 && !succeeded.some(({ hasMoves }) => hasMoves);
    const ids = succeeded.map(({ id }) => id);
    this.#parts.push({ call, batch, moves, ids, succeeded: staysWhole ? undefined : succeeded });
    this.#succeeded = this.#succeeded.slice(succeeded.length);
    this.#newBytes = 0;
  }
}

/** The first items, and at least one, for whose jobs observers will send no more than `bytes`. */
function fitting<Item>(items: Item[], claimOf: (item: Item) => Claim, most: number, bytes: number): Item[] {
  let count = 0;
  while (count < items.length && (count === 0 || (count < most && bytes > 0)))
    bytes -= claimOf(items[count++]!).observedBytes;
  return items.slice(0, count);
}
