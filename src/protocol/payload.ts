/** A job's payload in Sidekiq's format: its fields, and how it is read, written and stamped with times. */
import { isUtf8 } from "node:buffer";
import { isName, isRecord } from "../base/checks.ts";
import { ArgumentError } from "../errors.ts";
import { type ActiveJobData, unwrap, wrap } from "./active-job.ts";
import { editMembers, type Edits, memberText } from "./json-edit.ts";
import { areMarks, hasMarks, MARK_NAMES, type Marks, restoreMarked } from "./json-marks.ts";
import { readJson } from "./json-read.ts";
import { givenArguments } from "./json-value.ts";
import { formatPath, overLimit, writeJson, type Written } from "./json-write.ts";
import type { SidekiqVersion } from "./keys.ts";
import { openingFor, withPriorityFirst } from "./priority.ts";
import { escapeStrings, unescapeStrings, wellFormed } from "./ruby-safe.ts";

/**
 * tandemq's own fields, kept under the payload's `tq`. Features add theirs by declaration merging. The marks of
 * `args` are only in Redis: reading applies them.
 */
export interface OwnFields extends Marks {
  /** The JSON of `args`, if they hold half of a surrogate pair. Only in Redis: reading puts it back. */
  exactArgs?: string;
  /** How many crashes of a process are held against this job. */
  crashes?: number;
}

/** A job as Redis holds it, in Sidekiq's format. Fields that we do not know are kept as written. */
export interface Payload {
  /** The job's name. */
  class: string;
  /** What `perform` gets after `job`. */
  args: unknown[];
  /** The job's id, the same on every retry. */
  jid: string;
  /** The queue that it is meant for. */
  queue: string;
  /** Like the other times: epoch milliseconds from Sidekiq 8 on, and seconds before. */
  created_at?: number;
  /** When it last entered a queue. */
  enqueued_at?: number;
  /** The option `retry`. */
  retry?: boolean | number;
  /** The option `retryFor`, in seconds. */
  retry_for?: number;
  /** The option `retryQueue`. */
  retry_queue?: string;
  /** Absent until the first failure, then 0, then one more for each. */
  retry_count?: number;
  /** When it first failed. */
  failed_at?: number;
  /** When a retry last failed. */
  retried_at?: number;
  /** The class of its latest failure's error. */
  error_class?: string;
  /** That error's message. */
  error_message?: string;
  /** That error's code and the errors inside it. The admin API reads them as `job.error`. */
  error_details?: unknown;
  /** Their stacks, compressed as Sidekiq does it. */
  error_backtrace?: string;
  /** The option `backtrace`. */
  backtrace?: boolean | number;
  /** The option `dead`. */
  dead?: boolean;
  /** Labels that show in logs and dashboards. */
  tags?: string[];
  /** The job's own name, where `class` is a wrapper's. */
  wrapped?: string;
  /** The rest of a job that ActiveJob wrapped. `class` and `args` are then the job's own, and plain. */
  active_job?: ActiveJobData;
  /** The option `priority`, unless it is 0. */
  tq_priority?: number;
  /** What tandemq's features keep with the job. Leave it as it is. */
  tq?: OwnFields;
  [field: string]: unknown;
}

/** A payload together with the text that it was read from. Changes are made to the text. */
export interface StoredJob {
  readonly text: string;
  readonly payload: Payload;
}

/** Why some bytes are not a job. The reason quotes none of them, so it is safe to log. */
export interface Unreadable {
  readonly text?: undefined;
  readonly reason: string;
}

export const DEFAULT_QUEUE = "default";

/** Reads bytes from Redis. `queue` stands in for a payload that names none. */
export function readJob(
  bytes: Buffer,
  queue: string = DEFAULT_QUEUE,
  text: string = bytes.toString(),
): StoredJob | Unreadable {
  if (text.includes("\uFFFD") && !isUtf8(bytes)) return { reason: "it is not UTF-8" };
  try {
    const value = readJson(text);
    const reason = faultOf(value);
    return reason === undefined ? { text, payload: completed(value as Payload, text, queue) } : { reason };
  } catch (error) {
    return { reason: error instanceof RangeError ? `it is ${error.message}` : "it is not JSON" };
  }
}

/** The payload in these bytes if it has a `tq` field. Most jobs have none, and are not parsed. */
export function payloadForPlugins(bytes: Buffer, queue: string): Payload | undefined {
  const stored = bytes.includes('"tq":') ? readJob(bytes, queue) : undefined;
  return stored?.text === undefined ? undefined : stored.payload;
}

/** A fresh payload from text that `readJob` accepted or that we wrote. */
export function parsePayload(text: string, queue: string = DEFAULT_QUEUE): Payload {
  return completed(readJson(text) as Payload, text, queue);
}

function completed(payload: Payload, text: string, queue: string): Payload {
  payload.jid ??= "";
  payload.queue ??= queue;
  if (payload.tq !== undefined) readOwnFields(payload, text);
  unwrap(payload);
  return payload;
}

function readOwnFields(payload: Payload, text: string): void {
  if (text.includes("%")) payload.tq = readJson(unescapeStrings(memberText(text, "tq")!)) as OwnFields;
  restoreArguments(payload);
}

/** Makes `args` what they were when they were enqueued, and removes the fields that said how. Both in place. */
export function restoreArguments(payload: Payload): void {
  const tq = payload.tq!;
  if (tq.exactArgs !== undefined) {
    payload.args = [...(readJson(tq.exactArgs) as unknown[])];
    delete tq.exactArgs;
  }
  if (!hasMarks(tq)) return;
  restoreMarked(payload.args, tq);
  for (const name of MARK_NAMES) delete tq[name];
}

/** What keeps a value from being a payload, if anything. */
export function faultOf(value: unknown): string | undefined {
  if (!isRecord(value)) return "it is not a JSON object";
  if (typeof value.class !== "string" || value.class === "") return "its class is not a non-empty string";
  if (!Array.isArray(value.args)) return "its args are not an array";
  if (value.jid != null && typeof value.jid !== "string") return "its jid is not a string";
  if (value.queue != null && !isName(value.queue)) return "its queue is not a non-empty string";
  if (value.retry_count != null && !Number.isSafeInteger(value.retry_count)) {
    return "its retry_count is not an integer";
  }
  if (value.tq !== undefined && !areOwnFields(value.tq)) return "its tq field is not as tandemq writes it";
  return undefined;
}

function areOwnFields(tq: unknown): boolean {
  if (!isRecord(tq)) return false;
  const { crashes = 0 } = tq;
  return Number.isInteger(crashes) && areMarks(tq);
}

/**
 * The text of a payload, with `enqueued_at` as given. Fields that are `undefined` are left out. The jid comes before
 * all but the priority, so that Lua can read it and jobs with equal scores are in its order.
 */
export function writePayload(job: Payload, enqueuedAt: string | undefined, maxBytes?: number): string {
  const payload = wrap(job);
  let text = `${openingFor(payload.tq_priority)}"jid":${writeField(payload.jid, "jid", maxBytes)}`;
  text += `,"args":${withOwnFields(writeArguments(payload.args, maxBytes), payload.tq)}`;
  for (const name in payload) {
    const value = payload[name];
    if (value === undefined || name === "jid" || name === "args" || name === "tq") continue;
    if (name === "enqueued_at" || name === "tq_priority") continue;
    const isSeconds = name === "created_at" && typeof value === "number" && value < SMALLEST_MS;
    text += `,${JSON.stringify(name)}:${isSeconds ? floatText(value) : writeField(value, name, maxBytes)}`;
  }
  return enqueuedAt === undefined ? `${text}}` : `${text},"enqueued_at":${enqueuedAt}}`;
}

/** Only `args` have their marks stored, so any other field must do without a Date or `undefined`. */
function writeField(value: unknown, name: string, maxBytes: number | undefined): string {
  const { json, marks } = writeJson(value, name, 1, maxBytes);
  const changed = marks?.dates?.[0] ?? marks?.undefineds?.[0];
  if (changed === undefined) return wellFormed(json);
  throw new ArgumentError(
    `${formatPath(name, changed)} is ${marks!.dates ? "a Date" : "undefined"}, which a payload can hold only ` +
      `in its args. Pass ${marks!.dates ? "date.toISOString()" : "null"}.`,
  );
}

/** Last arguments that are `undefined` are only marked, so that the defaults of a Ruby method apply to them. */
function writeArguments(args: unknown[], maxBytes: number | undefined): Written {
  const written = writeJson(args, "args", 1, maxBytes);
  if (written.marks?.undefineds === undefined) return written;
  const omitted = args.length - givenArguments(args).length;
  const json = omitted === args.length ? "[]" : `${written.json.slice(0, -1 - omitted * ",null".length)}]`;
  return { json, marks: written.marks };
}

/** The JSON of `args` as it is stored, followed by the `tq` field if there is anything to put in it. */
function withOwnFields({ json: exactArgs, marks }: Written, own?: OwnFields): string {
  const args = wellFormed(exactArgs);
  if (marks !== undefined) own = { ...own, ...marks };
  if (args !== exactArgs) own = { ...own, exactArgs };
  return own === undefined ? args : `${args},"tq":${escapeStrings(writeJson(own, "tq", 1).json)}`;
}

/** Writes new payloads that differ only in their arguments, with the fixed part serialised once. */
export function plainWriter(
  { tq_priority: priority, ...fixed }: Partial<Payload>,
  version: SidekiqVersion,
  maxBytes?: number,
): (args: unknown[], jid: string, now: number, entersQueue: boolean) => string {
  const opening = `${openingFor(priority)}"jid":"`;
  const fields = wellFormed(JSON.stringify(fixed)).slice(1, -1);
  let stampedAt: number | undefined;
  let scheduledTail = "";
  let queuedTail = "";
  return (args, jid, now, entersQueue) => {
    if (now !== stampedAt) {
      const stamp = timestampText((stampedAt = now), version);
      scheduledTail = `,${fields},"created_at":${stamp}}`;
      queuedTail = `,${fields},"created_at":${stamp},"enqueued_at":${stamp}}`;
    }
    const written = writeArguments(args, maxBytes);
    const head = `${opening}${jid}","args":`;
    const tail = entersQueue ? queuedTail : scheduledTail;
    // Searching a string joins its pieces, so the whole text is searched, which has to be joined anyway.
    const text = head + written.json + tail;
    return written.marks === undefined && wellFormed(text) === text
      ? text
      : head + withOwnFields(written) + tail;
  };
}

export function checkSize(text: string, maxBytes: number): void {
  // No UTF-16 unit takes more than three bytes, so most payloads need not be measured.
  if (text.length * 3 <= maxBytes || Buffer.byteLength(text) <= maxBytes) return;
  throw new ArgumentError(
    `The payload ${oversize(Buffer.byteLength(text), maxBytes)}. Store the data elsewhere and pass its id.`,
  );
}

export function oversize(bytes: number, maxBytes: number): string {
  return `has ${bytes} bytes, ${overLimit(maxBytes)}`;
}

/** Changes fields under `tq`, and no other byte. */
export function editOwnFields(text: string, edits: Edits): string {
  const tq = escapeStrings(editMembers(unescapeStrings(memberText(text, "tq") ?? "{}"), edits));
  return editMembers(text, { tq: tq === "{}" ? undefined : tq });
}

/** The job's text as it enters a queue. */
export function withEnqueuedAt({ text, payload }: StoredJob, enqueuedAt: string): string {
  text = withPriorityFirst(text, payload.tq_priority);
  if (payload.enqueued_at !== undefined) return editMembers(text, { enqueued_at: enqueuedAt });
  return `${text.slice(0, text.lastIndexOf("}"))},"enqueued_at":${enqueuedAt}}`;
}

/** As seconds this is the year 5138, and as milliseconds 1973. */
const SMALLEST_MS = 1e11;

/** A timestamp field's value: integer milliseconds for Sidekiq 8, float seconds before. */
export function timestamp(ms: number, version: SidekiqVersion): number {
  return version === 8 ? ms : ms / 1000;
}

export function timestampText(ms: number, version: SidekiqVersion): string {
  return version === 8 ? String(ms) : floatText(ms / 1000);
}

/** Sidekiq 8 tells seconds from milliseconds by the decimal point. */
function floatText(seconds: number): string {
  return Number.isInteger(seconds) ? `${seconds}.0` : String(seconds);
}

/** A timestamp field in either format, as milliseconds. */
export function readTimestamp(value: unknown): number | undefined {
  if (typeof value !== "number") return undefined;
  return value < SMALLEST_MS ? value * 1000 : value;
}
