/** Builds one chunk, and the keys under which its jobs are found again. */
import { type Effect, hasMoved, JID_TIME_LENGTH, type Keys } from "../../plugin/index.ts";
import { escaped, SEPARATOR, TAIL } from "./entry.ts";
import record from "./record.lua";
import type { Terms } from "./settings.ts";
import { historyKeys, SHORTEST_PREFIX } from "./store.ts";

/** A prefix is worth having only if it stands for about this many jobs. */
const JOBS_PER_PREFIX = 8;
const [OWN_START, TAIL_START] = ['{"jid":', ',"class":'];

/** A job's text, and its bytes if they are at hand. */
interface Text {
  readonly text: string;
  readonly bytes?: Buffer;
}

export class Chunk {
  readonly name: string;
  readonly isFinal: boolean;
  /** In bytes. */
  length = 0;
  /** Each item is followed by the separator. */
  #items = Buffer.allocUnsafe(2048);
  readonly #ranges: number[] = [];
  #facts = "";
  #tail = "";
  #tailBytes = 0;
  #count = 0;
  /**
   * Jobs that went straight through their queue end in about the order of their jids, so the chunk is listed under
   * a few prefixes for them. Any other job is listed by its whole jid.
   */
  readonly #jids: string[] = [];
  readonly #prefixes = new Set<string>();
  #inOrder = 0;
  #enqueuedAt: unknown;

  constructor(name: string, isFinal: boolean) {
    this.name = name;
    this.isFinal = isFinal;
  }

  /** `facts` is JSON, and `position` is the job's in its request. */
  add(
    facts: string,
    { text, bytes = Buffer.from(text) }: Text,
    jid: string,
    enqueuedAt: unknown,
    position: number,
  ): void {
    if (facts !== this.#facts) this.#addItem(Buffer.from((this.#facts = facts)));
    // Our texts have the jid and the arguments first, so jobs that were enqueued together have the rest in common.
    if (this.#tail === "" || text.slice(-this.#tail.length) !== this.#tail) this.#share(text);
    this.#addItem(bytes, bytes.length - this.#tailBytes);
    this.#count++;
    const ranges = this.#ranges;
    if (ranges.length > 0 && ranges[ranges.length - 1] === position - 1) ranges[ranges.length - 1] = position;
    else ranges.push(position, position);

    if (hasMoved(jid, enqueuedAt) || ++this.#inOrder < JOBS_PER_PREFIX) this.#jids.push(escaped(jid));
    else if (enqueuedAt !== this.#enqueuedAt) {
      this.#enqueuedAt = enqueuedAt;
      this.#prefixes.add(jid.slice(0, JID_TIME_LENGTH));
    }
  }

  /** Unless it `observes` a request, it is an effect of its one job's move. */
  effect(keys: Keys, terms: Terms, observes = true): Effect {
    return record({
      HISTORY: historyKeys(keys),
      terms,
      chunk: {
        class: escaped(this.name),
        isFinal: this.isFinal,
        count: this.#count,
        ranges: observes && this.#ranges,
      },
      text: this.#items.subarray(0, this.length - 1),
      keys: this.#keys().join("\n"),
    });
  }

  /** Adds the first `length` bytes. Copying them all is quicker than cutting them first. */
  #addItem(bytes: Buffer, length = bytes.length): void {
    const reach = this.length + bytes.length + 1;
    if (reach > this.#items.length) {
      const larger = Buffer.allocUnsafe(4 * reach);
      larger.set(this.#items);
      this.#items = larger;
    }
    this.#items.set(bytes, this.length);
    this.length += length + 1;
    this.#items[this.length - 1] = SEPARATOR.charCodeAt(0);
  }

  #share(text: string): void {
    const start = text.startsWith(OWN_START) ? text.lastIndexOf(TAIL_START) : -1;
    if (start < 0 && this.#tail === "") return;
    this.#tail = start < 0 ? "" : text.slice(start);
    const item = Buffer.from(TAIL + this.#tail);
    this.#tailBytes = item.length - TAIL.length;
    this.#addItem(item);
  }

  #keys(): string[] {
    let prefixes = this.#prefixes;
    const most = Math.max(2, this.#inOrder / JOBS_PER_PREFIX);
    for (let length = JID_TIME_LENGTH - 1; prefixes.size > most && length >= SHORTEST_PREFIX; length--)
      prefixes = new Set(Array.from(prefixes, (prefix) => prefix.slice(0, length)));
    const unlisted = (jid: string): boolean => !this.#prefixes.has(jid.slice(0, JID_TIME_LENGTH));
    return [...prefixes, ...(prefixes.size === 0 ? this.#jids : this.#jids.filter(unlisted))];
  }
}
