/**
 * The data of the kit's Redis: keys, their types and their expiry, on the kit's clock. Every string in here is
 * binary, with one character for each byte, so any bytes are kept and strings sort as they do in Redis.
 */

/** `{ ok }` is a status and `{ err }` an error, as in Redis's Lua. */
export type Reply = string | number | null | { ok: string } | { err: string } | Reply[];
export type Commands = Record<string, (db: Keyspace, ...args: string[]) => Reply>;

interface Values {
  string: string;
  hash: Map<string, string>;
  list: string[];
  set: Set<string>;
  zset: Map<string, number>;
}

/** When an item was last added to a key, and how many were added before it. */
export interface Arrival {
  ms: number;
  serial: number;
}

export const OK = { ok: "OK" };

const EMPTY: { [Type in keyof Values]: () => Values[Type] } = {
  string: () => "",
  hash: () => new Map(),
  list: () => [],
  set: () => new Set(),
  zset: () => new Map(),
};

export class Keyspace {
  readonly entries = new Map<
    string,
    { type: keyof Values; value: Values[keyof Values]; expiresAt?: number }
  >();
  /** By channel. */
  readonly subscribers = new Map<string, Set<(message: string) => void>>();
  /** By item of a list or a sorted set, so that the kit can order jobs across them. */
  readonly arrivals = new Map<string, Arrival>();
  /** Epoch milliseconds. It stands still for a whole script. */
  now = 0;
  /** The keys that have been written, for each prefix that has been asked for. */
  readonly #byPrefix = new Map<string, Set<string>>();
  readonly #clock: () => number;
  #serial = 0;

  constructor(clock: () => number) {
    this.#clock = clock;
  }

  tick(): void {
    this.now = this.#clock();
  }

  arrive(items: string[]): string[] {
    for (const item of items) this.arrivals.set(item, { ms: this.now, serial: this.#serial++ });
    return items;
  }

  /** Absent if it has expired, or is a collection with nothing left in it. */
  entry(key: string): ReturnType<Keyspace["entries"]["get"]> {
    const entry = this.entries.get(key);
    if (entry === undefined) return undefined;
    const { value, expiresAt = Infinity } = entry;
    const isEmpty = typeof value !== "string" && ("size" in value ? value.size : value.length) === 0;
    if (isEmpty || expiresAt <= this.now) this.entries.delete(key);
    return this.entries.get(key);
  }

  /** A key's value, or an empty one that is not stored. */
  read<Type extends keyof Values>(type: Type, key: string): Values[Type] {
    const entry = this.entry(key);
    if (entry === undefined) return EMPTY[type]();
    if (entry.type !== type)
      throw new Error("WRONGTYPE Operation against a key holding the wrong kind of value");
    return entry.value as Values[Type];
  }

  /** Stores a value, or gives the stored one to be changed in place. The key keeps its expiry. */
  write<Type extends keyof Values>(type: Type, key: string, value = this.read(type, key)): Values[Type] {
    this.entries.set(key, { type, value, expiresAt: this.entry(key)?.expiresAt });
    for (const [prefix, keys] of this.#byPrefix) if (key.startsWith(prefix)) keys.add(key);
    return value;
  }

  /** The kit asks before every job, so only the first call for a prefix looks at all keys. */
  keysStartingWith(prefix: string): string[] {
    const keys =
      this.#byPrefix.get(prefix) ?? new Set([...this.entries.keys()].filter((key) => key.startsWith(prefix)));
    this.#byPrefix.set(prefix, keys);
    for (const key of keys) if (this.entry(key) === undefined) keys.delete(key);
    return [...keys];
  }
}

export function toBinary(text: string | Buffer): string {
  return Buffer.from(text).toString("latin1");
}

export function fromBinary(binary: string): string {
  return Buffer.from(binary, "latin1").toString();
}

export function integer(text: string | undefined): number {
  if (!/^-?\d+$/.test(text ?? "")) throw new Error("ERR value is not an integer or out of range");
  return Number(text);
}

/** The word that comes `offset` places after an option's name. */
export function option(words: string[], name: string, offset = 1): string | undefined {
  return words.includes(name) ? words[words.indexOf(name) + offset] : undefined;
}

/** The items from `start` to `stop`, both included. A negative index counts from the end. */
export function range<Items extends string | unknown[]>(items: Items, start: string, stop: string): Items {
  return items.slice(integer(start), integer(stop) + 1 || undefined) as Items;
}

export function pairs<Word>(words: Word[]): [Word, Word][] {
  return words.flatMap((word, at) => (at % 2 === 0 ? [[word, words[at + 1]!]] : []));
}

export function count<Item>(items: Item[], test: (item: Item) => unknown): number {
  return items.filter(test).length;
}
