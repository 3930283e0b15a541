/** Reads the jobs in the kit's keyspace directly, since `enqueued()` and `dead()` cannot wait for a reply. */
import type { Keys } from "../protocol/keys.ts";
import { parsePayload, type Payload } from "../protocol/payload.ts";
import { type Arrival, fromBinary, type Keyspace, toBinary } from "./redis/keyspace.ts";

/** A job, and where it is. */
export interface Found {
  state: "enqueued" | "scheduled" | "retrying" | "waiting" | "dead";
  key: string;
  text: string;
  payload: Payload;
  /** When it is due, if it is scheduled or a retry. Otherwise, when it got there. */
  ms: number;
  serial: number;
}

export class Contents {
  /** The keys of the plugins' wait lists. */
  waitLists: string[] = [];
  readonly #db: Keyspace;
  readonly #keys: Keys;
  readonly #read = new WeakMap<Arrival, Found>();

  constructor(db: Keyspace, keys: Keys) {
    this.#db = db;
    this.#keys = keys;
  }

  /** The jobs that have yet to run, oldest first, except that each list keeps its own order. */
  *pending(): Generator<Found> {
    const { schedule, retry } = this.#keys;
    const queues = new Set([
      ...this.#namesAfter(this.#keys.queue("")),
      ...this.#namesAfter(this.#keys.prioritized("")),
    ]);
    const lists = [
      ...Array.from(queues, (name) => this.#queue(name)),
      this.#sortedSet("scheduled", schedule),
      this.#sortedSet("retrying", retry),
      ...this.waitLists.map((key) => this.#sortedSet("waiting", key)),
    ];
    const heads = lists.map((list) => list.next().value);
    for (;;) {
      const [first] = heads
        .filter((head) => head !== undefined)
        .toSorted((a, b) => a.ms - b.ms || a.serial - b.serial);
      if (first === undefined) return;
      yield first;
      heads[heads.indexOf(first)] = lists[heads.indexOf(first)]!.next().value;
    }
  }

  dead(): Iterable<Found> {
    return this.#sortedSet("dead", this.#keys.dead);
  }

  /** The members of a sorted set, by score and then in the order of their adding. */
  scored(key: string): [member: string, score: number][] {
    return [...this.#db.read("zset", toBinary(key))].toSorted((a, b) => a[1] - b[1]);
  }

  #namesAfter(prefix: string): string[] {
    const start = toBinary(prefix);
    return this.#db.keysStartingWith(start).map((key) => fromBinary(key.slice(start.length)));
  }

  /** In the sorted set, a negative score is a positive priority. */
  *#queue(name: string): Generator<Found, undefined> {
    const [key, setKey] = [this.#keys.queue(name), this.#keys.prioritized(name)];
    const [list, set] = [this.#db.read("list", toBinary(key)), this.scored(setKey)];
    for (const [member, score] of set) if (score < 0) yield this.#found("enqueued", setKey, member);
    for (let at = list.length - 1; at >= 0; at--) yield this.#found("enqueued", key, list[at]!);
    for (const [member, score] of set) if (score > 0) yield this.#found("enqueued", setKey, member);
  }

  *#sortedSet(state: Found["state"], key: string): Generator<Found, undefined> {
    for (const [member, score] of this.scored(key)) {
      const found = this.#found(state, key, member);
      // Jobs with equal delays are stored microseconds apart, and a score is exact to half of one.
      yield state === "waiting" ? found : { ...found, ms: Math.floor(score * 1000 + 0.0005) };
    }
  }

  #found(state: Found["state"], key: string, item: string): Found {
    const arrival = this.#db.arrivals.get(item)!;
    if (!this.#read.has(arrival)) {
      const text = fromBinary(item);
      this.#read.set(arrival, { ...arrival, state, key, text, payload: parsePayload(text) });
    }
    return { ...this.#read.get(arrival)!, state, key };
  }
}
