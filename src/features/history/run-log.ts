/**
 * Keeps the lines that a run writes to `job.log`. They are stored with the entry for its end, and meanwhile twice a
 * second, so that they can be read while it runs and are there if its worker dies. Only messages are kept: a line's
 * fields may hold what the app's logger would have redacted.
 */
import {
  type Definition,
  displayClass,
  type JobLogLine,
  newJid,
  type Payload,
  type Run,
  type Runtime,
  setTimeout,
} from "../../plugin/index.ts";
import { Chunk } from "./chunk.ts";
import { cut, type Facts, LONGEST_MESSAGE, type StoredLine, type StoredLog } from "./entry.ts";
import { termsOf } from "./settings.ts";

const MOST_LINES = 100;
const MOST_CHARACTERS = 16_000;
const LINE_OVERHEAD = 30;
const WRITE_AFTER_MS = 500;

const logs = new WeakMap<object, RunLog>();

export function isKept(job: Payload, definition: Definition | undefined): boolean {
  return (job.tq_history ?? definition?.options.history) !== false;
}

export function logOf(run: object): RunLog | undefined {
  return logs.get(run);
}

export function keepLine(runtime: Runtime, run: Run, level: JobLogLine["level"], message: string): void {
  const { job, definition, state } = run;
  if (state === "ended" || !isKept(job.payload, definition)) return;
  if (!logs.has(run)) logs.set(run, new RunLog(runtime, run));
  logs.get(run)!.add(level, message);
}

class RunLog {
  readonly #runtime: Runtime;
  readonly #run: Run;
  readonly #id = newJid().slice(-8);
  readonly #lines: StoredLine[] = [];
  readonly #isSecret: boolean;
  #characters = 0;
  #omitted = 0;
  #written = 0;
  #isWriteDue = false;

  constructor(runtime: Runtime, run: Run) {
    this.#runtime = runtime;
    this.#run = run;
    this.#isSecret = runtime.secrets.isConfidential(run.job.payload, run.definition);
  }

  add(level: JobLogLine["level"], message: string): void {
    const at = this.#runtime.now();
    if (this.#omitted > 0 || this.#lines.length === MOST_LINES || this.#characters >= MOST_CHARACTERS) {
      if (this.#omitted > 0) this.#lines.pop();
      this.#lines.push([at, "warn", `History left out this run's last ${++this.#omitted} lines.`]);
      return;
    }
    const text = cut(this.#isSecret ? this.#masked(message) : message, LONGEST_MESSAGE);
    this.#lines.push([at, level, text]);
    this.#characters += text.length;
    this.#run.extraBytes += 2 * (Buffer.byteLength(text) + LINE_OVERHEAD);
    if (!this.#isWriteDue) this.#writeSoon();
  }

  /** The lines from an index on. Those of a job that should have been encrypted, and was not, are not stored. */
  stored(from: number): StoredLog | undefined {
    const { secrets } = this.#runtime;
    const { payload } = this.#run.job;
    const lines = this.#lines.slice(from);
    if (!this.#isSecret) return { run: this.#id, from, lines };
    if (!secrets.isConfidential(payload)) return undefined;
    try {
      return { run: this.#id, from, lines: secrets.conceal(payload, JSON.stringify(lines)) };
    } catch {
      // This worker has no key.
      return undefined;
    }
  }

  /** As in an error's message. */
  #masked(message: string): string {
    const error = new Error(message);
    this.#runtime.secrets.scrubberOf([this.#run.job.payload])?.(error);
    return error.message;
  }

  #writeSoon(): void {
    this.#isWriteDue = true;
    const timer = setTimeout(() => void this.#write(), WRITE_AFTER_MS).unref();
    if (this.#written === 0) this.#run.watch({ onEnd: () => clearTimeout(timer) });
  }

  /** The next write waits for this one, so that an outage queues no more than one. */
  async #write(): Promise<void> {
    const { job, partition, state } = this.#run;
    if (state === "ended") return;
    const facts: Facts = ["running", null, { log: this.stored(this.#written) }];
    this.#written = this.#lines.length;
    const chunk = new Chunk(String(displayClass(job.payload)), false);
    chunk.add(JSON.stringify(facts), { text: JSON.stringify({ jid: job.jid }) }, job.jid, undefined, 0);
    await this.#run.update({ effects: [chunk.effect(partition.keys, termsOf(this.#runtime, true), false)] });
    this.#isWriteDue = false;
    if (this.#lines.length > this.#written) this.#writeSoon();
  }
}
