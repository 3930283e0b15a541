/**
 * One run's copy of its job's journal. Writes count only while the worker holds the job,
 * so a journal has one writer, and only while Redis has all that the run has written and read. One write is under way
 * at a time, and takes all that has gathered.
 */
import {
  deferred,
  type Effect,
  guard,
  type Keys,
  newJid,
  type Payload,
  type Run,
  type Runtime,
  saveProgress,
} from "../../plugin/index.ts";
import compare from "./compare.lua";
import { type Entry, readEntry, type Reading, readJournal, writeEntry } from "./entries.ts";
import { maxStepBytes, rolledBack, StepError } from "./errors.ts";
import { journalIdOf, stepKeys } from "./names.ts";
import open from "./open.lua";
import put from "./put.lua";
import type { JournalWriter, Version } from "./writer.ts";

/** Small enough for the tightest bounds of a request. */
const FIELDS_PER_WRITE = 250;
const LENGTH_PER_WRITE = 1 << 16;
/** A longer write goes with the exchange, which sends its texts unescaped. */
const LONGEST_FOR_WRITER = 4096;

/** An entry, and its place. */
interface Slot {
  entry: Entry;
  position: number;
  bytes: number;
}

/** Tells whether Redis has what was written. If not, the run has lost its job or is about to end. */
type OnWritten = (isWritten: boolean) => void;

interface Write {
  /** Names and texts in turn. */
  fields: string[];
  length: number;
  /** Besides compare.lua. */
  guards: Effect[];
  callbacks: OnWritten[];
}

/** The inputs of open.lua. */
export function openingOf(
  keys: Keys,
  job: Payload,
  id: string,
  { secrets }: Runtime,
): { JOURNAL: string; TASKS: string; jid: string; id: string; isSecret: boolean } {
  const { jid } = job;
  const isSecret = secrets.isConfidential(job);
  return { JOURNAL: stepKeys.journal(keys, jid), TASKS: stepKeys.tasks(keys), jid, id, isSecret };
}

export class Journal {
  readonly id: string;
  /** Whether no earlier run has written to it, so that there is nothing to load. */
  readonly isNew: boolean;
  readonly #runtime: Runtime;
  readonly #run: Run;
  readonly #writer: JournalWriter | undefined;
  readonly #onRollback: (error: Error) => void;
  readonly #version: Version;
  readonly #slots = new Map<string, Slot>();
  /** The first is under way. */
  readonly #writes: Write[] = [];
  #bytes = 0;
  #lastOrder = 0;
  #isOpen = false;

  constructor(
    runtime: Runtime,
    run: Run,
    writer: JournalWriter | undefined,
    onRollback: (error: Error) => void,
  ) {
    const id = journalIdOf(run.job.payload);
    this.isNew = id === undefined;
    this.id = id ?? newJid();
    this.#version = {
      JOURNAL: stepKeys.journal(run.partition.keys, run.job.jid),
      id: this.id,
      writes: 0,
      seen: 0,
    };
    this.#runtime = runtime;
    this.#run = run;
    this.#writer = writer;
    this.#onRollback = onRollback;
  }

  get version(): Readonly<Version> {
    return this.#version;
  }

  get size(): number {
    return this.#slots.size;
  }

  /** Also gives the inbox. */
  async load(): Promise<Reading> {
    const reading = await this.#read(0);
    this.#version.writes = reading.writes;
    for (const text of reading.entries) {
      const [entry, bytes] = [readEntry(this.#runtime.secrets.reveal(text)), Buffer.byteLength(text)];
      this.#slots.set(entry.name, { entry, position: this.#slots.size + 1, bytes });
      this.#bytes += bytes;
      this.#lastOrder = Math.max(this.#lastOrder, entry.order ?? 0);
    }
    return reading;
  }

  /** Gives what has arrived since the last read. One read is under way at a time. */
  readInbox(): Promise<Reading> {
    return this.#read(undefined);
  }

  get(name: string): Entry | undefined {
    return this.#slots.get(name)?.entry;
  }

  /** In the order in which they were first written. */
  entries(): Entry[] {
    return Array.from(this.#slots.values(), ({ entry }) => entry);
  }

  nextOrder(): number {
    return ++this.#lastOrder;
  }

  /** As `writeThen`, with a promise. */
  write(entry: Entry, condition?: Effect): Promise<boolean> {
    const { promise, resolve } = deferred<boolean>();
    this.writeThen(entry, resolve, condition);
    return promise;
  }

  /** Writes the entry as it now is. Throws if it is too large. `condition` is a guard that may give "behind". */
  writeThen(entry: Entry, done: OnWritten, condition?: Effect): void {
    const text = this.#runtime.secrets.conceal(this.#run.job.payload, writeEntry(entry));
    const slot = this.#slots.get(entry.name) ?? { entry, position: this.#slots.size + 1, bytes: 0 };
    const [bytes, most] = [Buffer.byteLength(text), maxStepBytes(this.#runtime)];
    if (this.#bytes + bytes - slot.bytes > most) {
      throw new StepError(
        `The job's steps would take more than ${most} bytes, which is the limit. ` +
          "Store large values elsewhere and return their ids.",
      );
    }
    this.#bytes += bytes - slot.bytes;
    slot.bytes = bytes;
    this.#slots.set(entry.name, slot);
    this.#put(String(slot.position), text, done, condition);
  }

  /** Writes any field. Fields reach Redis in the order of the calls. */
  set(field: string, text: string): Promise<boolean> {
    return new Promise((resolve) => this.#put(field, text, resolve));
  }

  async #read(entries: number | undefined): Promise<Reading> {
    const [{ partition, job }, version] = [this.#run, this.#version];
    const reading = await readJournal(partition, job.jid, this.id, {
      entries,
      inbox: version.seen,
      isRun: true,
    });
    version.seen += reading.inbox.length;
    return reading;
  }

  #put(field: string, text: string, done: OnWritten, condition?: Effect): void {
    const writes = this.#writes;
    let write = writes.length > 1 ? writes.at(-1) : undefined;
    if (write === undefined || write.fields.length >= 2 * FIELDS_PER_WRITE || write.length > LENGTH_PER_WRITE)
      writes.push((write = { fields: [], length: 0, guards: [], callbacks: [] }));
    write.fields.push(field, text);
    if (condition !== undefined) write.guards.push(condition);
    write.callbacks.push(done);
    write.length += text.length;
    if (writes.length === 1) this.#send(write);
  }

  #send({ fields, length, guards }: Write): void {
    const run = this.#run;
    fields.push("writes", String(this.#version.writes + 1));
    // Opening the journal, and forgetting a job's crashes, change its text too.
    const changesText = !this.#isOpen || run.job.payload.tq?.crashes !== undefined;
    const isSimple = !changesText && guards.length === 0 && length <= LONGEST_FOR_WRITER;
    if (this.#writer === undefined || !isSimple || run.state !== "running") return this.#sendWithExchange();
    this.#writer.write(run, this.#version, fields, length, this.#onWritten);
  }

  readonly #onWritten = (isMade: boolean): void => (isMade ? this.#finish(true) : this.#sendWithExchange());

  #sendWithExchange(): void {
    const [run, { fields, guards }] = [this.#run, this.#writes[0]!];
    const edits = this.isNew && !this.#isOpen ? { steps: `"${this.id}"` } : undefined;
    // As a guard, it holds the write back for as long as the key has the wrong type.
    const effects = this.#isOpen
      ? []
      : [guard(open(openingOf(run.partition.keys, run.job.payload, this.id, this.#runtime)))];
    // An opening must not be refused, or the job's text would lack the journal's id. The next write compares in full.
    effects.push(guard(compare(this.#isOpen ? this.#version : { ...this.#version, seen: 0 })), ...guards);
    for (let at = 0; at < fields.length; at += 2)
      effects.push(put({ JOURNAL: this.#version.JOURNAL, field: fields[at], text: fields[at + 1] }));
    this.#isOpen = true;
    void saveProgress(run, { fields: edits, effects }).then((status) => {
      if (status === "behind") this.#onRollback(rolledBack());
      this.#finish(status !== "behind" && status !== "gone");
    });
  }

  #finish(isSaved: boolean): void {
    const { callbacks } = this.#writes.shift()!;
    if (isSaved) this.#version.writes++;
    if (this.#writes.length > 0) this.#send(this.#writes[0]!);
    for (const done of callbacks) done(isSaved);
  }
}
