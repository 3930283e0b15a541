/**
 * A worker's writes to open journals on one partition. A step waits for its write, so these go in a small script of
 * their own, which costs a fraction of the worker's exchange and need not wait for one. It is tried once: whatever it
 * does not confirm is left to the exchange, which knows how to get through faults.
 */
import { boundsOf, ignore, type Partition, type Run, runScript } from "../../plugin/index.ts";
import putAll from "./put-all.lua";

/** What a write adds to a request besides its texts, at most. JSON may escape each of their characters. */
const BYTES_PER_WRITE = 150;
const BYTES_PER_CHARACTER = 6;

/** A journal as a run knows it: the inputs of compare.lua. */
export interface Version {
  JOURNAL: string;
  id: string;
  writes: number;
  seen: number;
}

interface Request {
  JOURNALS: string[];
  writes: (string | number)[][];
  callbacks: ((isMade: boolean) => void)[];
  bytes: number;
}

export class JournalWriter {
  readonly #partition: Partition;
  readonly #inFlight: string;
  #next: Request | undefined;

  constructor(partition: Partition, identity: string) {
    this.#partition = partition;
    this.#inFlight = partition.keys.inFlight(identity);
  }

  /** `fields` has names and texts in turn, of `length` characters in all. */
  write(
    { field }: Run,
    { JOURNAL, id, writes, seen }: Version,
    fields: string[],
    length: number,
    done: (isMade: boolean) => void,
  ): void {
    const most = boundsOf(this.#partition.connection).size;
    const bytes =
      BYTES_PER_WRITE + BYTES_PER_CHARACTER * (length + 2 * JOURNAL.length + field.length + id.length);
    const next = this.#next;
    if (next && (next.bytes + bytes > most.bytes || next.writes.length >= most.args)) this.#flush();
    // By then every job that the same reply has let go on has got as far as it can.
    if (this.#next === undefined) process.nextTick(this.#flush);
    const request = (this.#next ??= { JOURNALS: [], writes: [], callbacks: [], bytes: 0 });
    request.JOURNALS.push(JOURNAL);
    request.writes.push([field, id, writes, seen, ...fields]);
    request.callbacks.push(done);
    request.bytes += bytes;
  }

  readonly #flush = (): void => {
    if (this.#next !== undefined) void this.#send(this.#next);
    this.#next = undefined;
  };

  async #send({ JOURNALS, writes, callbacks }: Request): Promise<void> {
    const call = putAll({ IN_FLIGHT: this.#inFlight, JOURNALS, writes });
    const missed = await runScript<number[]>(this.#partition.connection, call).catch(ignore);
    callbacks.forEach((done, at) => done(missed?.includes(at) === false));
  }
}
