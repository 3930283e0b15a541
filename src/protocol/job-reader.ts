/**
 * Reads one job after another, as `readJob` does. Jobs that we enqueued together differ only in the jid and the
 * arguments that their texts start with, so the rest, which is half the cost of a small job, is parsed once for all.
 */
import { isWrapper } from "./active-job.ts";
import { memberText } from "./json-edit.ts";
import { readJson } from "./json-read.ts";
import { parsePayload, type Payload, readJob, type StoredJob, type Unreadable } from "./payload.ts";

/** `[0-~]` holds no quote, and is quicker than `[0-9a-f]`, whose two ranges the processor cannot predict. */
const HEAD = /^\{"jid":"[0-~]{24}","args":\[/;
const [JID_START, JID_END, ARGS_START] = [8, 32, 41];
const LONGEST_SLICED = 256;
/** With these, the rest could name the jid or the arguments again, or hold an object that jobs must not share. */
const UNSHARABLE = /"jid"|"args"|[\\[{\uFFFD]/;

export class JobReader {
  /** What follows the arguments, from their closing bracket on, and the payload that it stands for. */
  #tail = "";
  #shared: Payload | undefined;
  #queue: string | undefined;
  /** The `created_at` of the last job that was parsed whole, and how many more such jobs have had the same. */
  #createdAt: unknown;
  #others = 0;

  read(bytes: Buffer, queue?: string): StoredJob | Unreadable {
    const text = bytes.toString();
    const like = queue === this.#queue ? this.#readLike(bytes, text) : undefined;
    if (like !== undefined) return { text, payload: like };
    const stored = readJob(bytes, queue, text);
    if (stored.text === undefined) return stored;
    // Only the second job of a millisecond is looked at, so that jobs with nothing in common pay little.
    if (stored.payload.created_at !== this.#createdAt) {
      this.#createdAt = stored.payload.created_at;
      this.#others = 0;
    } else if (this.#others++ === 0) this.#share(stored, queue);
    return stored;
  }

  #readLike(bytes: Buffer, text: string): Payload | undefined {
    const last = text.length - this.#tail.length;
    if (this.#shared === undefined || last <= ARGS_START || text.slice(last) !== this.#tail) return undefined;
    if (!HEAD.test(text) || text.includes("\uFFFD")) return undefined;
    // A slice keeps all of the text in memory for as long as the app keeps the jid.
    const isShort = text.length <= LONGEST_SLICED;
    const jid = isShort ? text.slice(JID_START, JID_END) : bytes.toString("latin1", JID_START, JID_END);
    if (jid.includes("\\")) return undefined;
    try {
      return { ...this.#shared, jid, args: readJson(text.slice(ARGS_START, last + 1), 1) as unknown[] };
    } catch {
      return undefined;
    }
  }

  #share({ text, payload }: StoredJob, queue: string | undefined): void {
    if (isWrapper(payload.class) || payload.wrapped !== undefined || !HEAD.test(text)) return;
    const args = memberText(text, "args")!;
    const tail = text.slice(ARGS_START + args.length - 1);
    if (!text.startsWith(args, ARGS_START) || !tail.startsWith("]") || UNSHARABLE.test(tail)) return;
    this.#tail = tail;
    // A copy would change its hidden class once this code is warm, and all that reads payloads would be compiled anew.
    this.#shared = parsePayload(`${text.slice(0, ARGS_START)}[${tail}`, queue);
    this.#queue = queue;
  }
}
