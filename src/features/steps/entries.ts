/** A step as its job's journal holds it, and how a journal is read. */
import {
  boundsOf,
  type Details,
  type FinalState,
  listedClassOf,
  type PackedError,
  packError,
  type Partition,
  type Payload,
  readValue,
  runScript,
  type Runtime,
  unpackError,
} from "../../plugin/index.ts";
import { rolledBack } from "./errors.ts";
import { stepKeys } from "./names.ts";
import read from "./read.lua";

/** The member of `job` that began a step. */
export type StepKind = "step" | "call" | "sleep" | "receive";

export type Result = { value: unknown } | { error: Error };

/** A child's result is written and read as that of any job is, by the plugin for results. */
export interface ResultRecords {
  write(state: FinalState, details: Details & { job: Payload }, runtime: Runtime): string;
  read(record: string, runtime: Runtime): Result;
  /** The record of a job whose enqueue was declined. */
  declined: string;
  /** That of one which left Redis with no word of how it ended. */
  lost: string;
}

/** One step. It has one place in the journal, and is written again as it changes. */
export interface Entry {
  name: string;
  kind: StepKind;
  /** Epoch milliseconds, like the other times. */
  startedAt: number;
  /** When a sleep ends or a receive times out, on Redis's clock. */
  until?: number;
  /** A call's job. Until `isEnqueued`, it may or may not exist. */
  child?: { jid: string; prefix: string; isEnqueued: boolean };
  endedAt?: number;
  /** Its rank among the steps that have ended. Absent while it waits, and for a failure that is to be tried again. */
  order?: number;
  error?: PackedError;
  /** As `writeValue` gives it. For a call it is the child's result record, which can also be a failure. */
  value?: string;
}

export function newEntry(name: string, kind: StepKind, startedAt: number): Entry {
  const none = undefined;
  return {
    name,
    kind,
    startedAt,
    until: none,
    child: none,
    endedAt: none,
    order: none,
    error: none,
    value: none,
  };
}

/** An entry's first line. It is short, since Redis packs a hash of short texts more tightly. */
type Head = [
  name: string,
  kind: StepKind,
  startedAt: number,
  endedAt: number | null,
  order: number | null,
  rest?: Pick<Entry, "until" | "child" | "error">,
];

/** A line of JSON and then the value, which is not escaped a second time. */
export function writeEntry(entry: Entry): string {
  const { name, kind, startedAt, until, child, endedAt = null, order = null, error, value = "" } = entry;
  const rest = (until ?? child ?? error) === undefined ? "" : `,${JSON.stringify({ until, child, error })}`;
  return `[${JSON.stringify(name)},"${kind}",${startedAt},${endedAt},${order}${rest}]\n${value}`;
}

export function readEntry(text: string): Entry {
  const [head, value] = splitLine(text);
  const [name, kind, startedAt, endedAt, order, rest] = JSON.parse(head) as Head;
  const entry = Object.assign(newEntry(name, kind, startedAt), rest);
  entry.endedAt = endedAt ?? undefined;
  entry.order = order ?? undefined;
  entry.value = value || undefined;
  return entry;
}

export function splitLine(text: string): [first: string, rest: string] {
  const end = text.indexOf("\n");
  return [text.slice(0, end), text.slice(end + 1)];
}

/** An error's other properties often hold credentials. So text is kept only of tandemq's errors, and of listed classes. */
export function storedError(error: Error, job: Payload, runtime: Runtime): PackedError {
  runtime.secrets.scrubberOf([job])?.(error);
  return packError(error, (value, owner) =>
    typeof value === "string"
      ? owner.brands.length > 0 || listedClassOf(owner, runtime) !== undefined
      : typeof value === "boolean" || Number.isFinite(value),
  );
}

/** How an entry has ended. Even the first run gets a value or an error as it reads back, so every run sees the same. */
export function outcomeOf({ kind, error, value }: Entry, runtime: Runtime, records: ResultRecords): Result {
  if (error !== undefined) return { error: unpackError(error, runtime) };
  if (kind === "call") return records.read(value!, runtime);
  return { value: value === undefined ? undefined : readValue(value) };
}

/** What a read of a journal gave. */
export interface Reading {
  /** On Redis's clock. Nothing else had arrived by then. */
  now: number;
  entries: string[];
  inbox: string[];
  /** How many items of the inbox come before those. */
  pastInbox: number;
  /** How many writes the journal has had. */
  writes: number;
}

type Page = [now: number, entries: string[], inbox: string[], more: number, writes: number];

/**
 * Reads a journal's entries and inbox, each past as many as given, in replies of bounded size. A part that is left
 * out is not read. For a run of the job, `isRun`, the next arrival is announced.
 */
export async function readJournal(
  { connection, keys }: Partition,
  jid: string,
  id: string,
  past: { entries?: number; inbox?: number; isRun?: boolean },
): Promise<Reading> {
  const reading: Reading = { now: 0, entries: [], inbox: [], pastInbox: past.inbox ?? 0, writes: 0 };
  for (let hasMore = true; hasMore;) {
    const call = read({
      JOURNAL: stepKeys.journal(keys, jid),
      id,
      pastEntries: past.entries !== undefined && past.entries + reading.entries.length,
      pastInbox: past.inbox !== undefined && past.inbox + reading.inbox.length,
      isRun: past.isRun,
      maxBytes: boundsOf(connection).size.bytes,
    });
    const reply = await runScript<Page | null>(connection, call, { mayResend: () => true });
    if (reply === null) throw rolledBack();
    const [now, entries, inbox, more, writes] = reply;
    [reading.now, reading.writes] = [now, writes];
    reading.entries = reading.entries.concat(entries);
    reading.inbox = reading.inbox.concat(inbox);
    hasMore = more > 0;
  }
  return reading;
}
