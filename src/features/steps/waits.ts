/** A run's open waits, and what has arrived for them. It tells which have ended, in the order in which they did. */
import type { Runtime } from "../../plugin/index.ts";
import type { Entry, Reading } from "./entries.ts";
import { type Arrival, readArrival } from "./inbox.ts";
import { NEVER_MS } from "./names.ts";

/** A wait that has ended: by an arrival, or else by its time. */
export interface Ended<Wait> {
  wait: Wait;
  at: number;
  arrival: Arrival | undefined;
}

function keyOf({ kind, name, child }: Entry): string {
  return kind === "call" ? `result ${child!.jid}` : `${kind === "receive" ? "message" : kind} ${name}`;
}

export class Waits<Wait extends { entry: Entry }> {
  /** How many of the waits are for children. */
  children = 0;
  /** How long the job has been found to go on by itself while a wait is open. */
  lingerMs = 0;
  /** Redis's time at the latest read. */
  readAt = 0;
  #readAtHere = 0;
  readonly #open = new Map<string, Wait>();
  readonly #timed = new Set<Wait>();
  readonly #arrivals = new Map<string, Arrival>();
  /** The keys that have a new wait or a new arrival, so that neither costs a pass over all the others. */
  readonly #changed = new Set<string>();
  #until = NEVER_MS;

  get size(): number {
    return this.#open.size;
  }

  /** When the first of them is due, on Redis's clock. */
  get until(): number {
    return this.#until;
  }

  /** The same, from now. */
  get dueInMs(): number {
    return this.#until - this.readAt - (performance.now() - this.#readAtHere);
  }

  add(wait: Wait): void {
    const { kind, until } = wait.entry;
    const key = keyOf(wait.entry);
    this.#open.set(key, wait);
    this.#changed.add(key);
    if (kind === "call") this.children++;
    if (until === undefined) return;
    this.#timed.add(wait);
    this.#until = Math.min(this.#until, until);
  }

  absorb({ now, inbox, pastInbox }: Reading, runtime: Runtime): void {
    [this.readAt, this.#readAtHere] = [now, performance.now()];
    for (const [at, text] of inbox.entries()) {
      const arrival = readArrival(text, pastInbox + at + 1, runtime);
      if (arrival === undefined) continue;
      if (arrival.kind === "linger") this.lingerMs = Math.max(this.lingerMs, Number(arrival.value));
      const key = `${arrival.kind} ${arrival.name}`;
      // The first message of a name counts, but the last result: a dead child may have been retried.
      if (arrival.kind === "result" || !this.#arrivals.has(key)) this.#arrivals.set(key, arrival);
      this.#changed.add(key);
    }
  }

  /** Removes the waits that had ended by the latest read. */
  takeEnded(): Ended<Wait>[] {
    const ended: Ended<Wait>[] = [];
    for (const key of this.#changed) {
      const [wait, arrival] = [this.#open.get(key), this.#arrivals.get(key)];
      if (wait !== undefined && arrival !== undefined && arrival.at <= (wait.entry.until ?? NEVER_MS))
        ended.push(this.#end(wait, arrival.at, arrival));
    }
    this.#changed.clear();
    if (this.#until <= this.readAt || ended.some(({ wait }) => wait.entry.until === this.#until)) {
      this.#until = NEVER_MS;
      for (const wait of this.#timed) {
        const until = wait.entry.until!;
        if (until <= this.readAt) ended.push(this.#end(wait, until, undefined));
        else this.#until = Math.min(this.#until, until);
      }
    }
    const rank = ({ arrival }: Ended<Wait>): number => arrival?.index ?? Number.MAX_SAFE_INTEGER;
    return ended.sort((a, b) => a.at - b.at || rank(a) - rank(b));
  }

  #end(wait: Wait, at: number, arrival: Arrival | undefined): Ended<Wait> {
    const key = keyOf(wait.entry);
    this.#open.delete(key);
    this.#arrivals.delete(key);
    this.#timed.delete(wait);
    if (wait.entry.kind === "call") this.children--;
    return { wait, at, arrival };
  }
}
