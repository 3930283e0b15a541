/**
 * One socket to Redis: commands go out in order, and replies are matched to them. It never reconnects and has no
 * deadline; `Connection` decides both. Of @redis/client it uses only the decoder, because that library's client
 * tells neither whether a command was written nor whether bytes are moving, and stalls under fake timers.
 */
import type { OnReadOpts, Socket } from "node:net";
import { ErrorReply } from "@redis/client/dist/lib/errors.js";
import { Decoder, PUSH_TYPE_MAPPING, RESP_TYPES } from "@redis/client/dist/lib/RESP/decoder.js";
import { setImmediate, Stopwatch } from "../../base/timers.ts";
import { type Argument, Encoder } from "./encoder.ts";

export { ErrorReply };
export type { Argument };

/** On a slow link a long command is written this much at a time, so that its progress shows. */
const BURST = 1 << 17;
/** Short commands share a write. From this size it goes at once, so Redis works while the next is encoded. */
const WRITE_AT = 1 << 13;
/** A command with this many is worth a write of its own, so it does not wait for the end of the turn. */
const MANY_ARGUMENTS = 32;
/** All sockets read into this one, which spares Node an allocation and its stream's work for each read. */
const READ_BUFFER = Buffer.allocUnsafeSlow(1 << 18);
const AS_TEXT = {};
const AS_BYTES = { [RESP_TYPES.BLOB_STRING]: Buffer };

/** How much of a command left the process. Redis runs only one that it has whole. */
export type Written = "none" | "part" | "all";

/** The socket closed before a command's reply came. */
export class Closed extends Error {
  readonly written: Written;

  constructor(cause: Error, written: Written) {
    super(cause.message || (cause as NodeJS.ErrnoException).code, { cause });
    this.written = written;
  }
}

interface Pending {
  command: readonly Argument[];
  bytes: boolean;
  written: Written;
  resolve: (reply: unknown) => void;
  reject: (error: Error) => void;
  next: Pending | undefined;
}

export class Client {
  /** Runs since Redis last sent anything. */
  readonly silence = new Stopwatch();
  /** Resolves when the socket has closed, for whatever cause. */
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #listeners = new Map<string, (message: string) => void>();
  /** The commands without a reply are a list from `#oldest` to `#newest`. From `#unwritten` on, they wait to be written. */
  #oldest: Pending | undefined;
  #newest: Pending | undefined;
  #unwritten: Pending | undefined;
  readonly #encoder = new Encoder();
  /** The hashes of the scripts that were sent whole. */
  readonly #scripts = new Set<Argument>();
  #lastWritten: Pending | undefined;
  #isFlushDue = false;
  #hasMoved = false;
  #endsWhenIdle = false;
  #failure: Error | undefined;
  #onClosed!: () => void;

  /** `open` must give the socket the option `onread`. */
  constructor(open: (onread: OnReadOpts) => Socket) {
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    const decoder = new Decoder({
      onReply: (reply) => this.#shift()?.resolve(reply),
      onErrorReply: (error) => this.#onErrorReply(error),
      onPush: (push) => this.#onPush(push as Buffer[]),
      getTypeMapping: () => (this.#oldest ? (this.#oldest.bytes ? AS_BYTES : AS_TEXT) : PUSH_TYPE_MAPPING),
    });
    const callback = (length: number): boolean => {
      this.#hasMoved = true;
      this.silence.restart();
      // A copy, since replies keep parts of it.
      const chunk = Buffer.allocUnsafe(length);
      READ_BUFFER.copy(chunk, 0, 0, length);
      try {
        decoder.write(chunk);
      } catch (error) {
        this.destroy(new Error("the server's answer is not in Redis's protocol", { cause: error }));
      }
      return true;
    };
    const socket = (this.#socket = open({ buffer: READ_BUFFER, callback }));
    socket.on("drain", () => {
      // The system takes writes even on a dead link, until its buffer is full. So later commands prove nothing.
      if (this.#lastWritten === this.#oldest) this.#hasMoved = true;
      this.#flush();
    });
    socket.on("error", (error) => this.destroy(error));
    for (const event of ["end", "close"])
      socket.on(event, () => this.destroy(new Error("the other side closed the connection")));
  }

  get isOpen(): boolean {
    return this.#failure === undefined;
  }

  /** Whether bytes have arrived, or more of the oldest command has left, since this was last asked. */
  takeProgress(): boolean {
    const hasMoved = this.#hasMoved;
    this.#hasMoved = false;
    return hasMoved;
  }

  /** Rejects with an `ErrorReply` or a `Closed`. With `bytes`, strings come back as Buffers. */
  send<Reply>(
    command: readonly Argument[],
    { bytes = false, blockMs }: { bytes?: boolean; blockMs?: number } = {},
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== undefined) return reject(new Closed(this.#failure, "none"));
      const pending = { command, bytes, written: "none", resolve, reject, next: undefined } as Pending;
      const isAlone = this.#oldest === undefined;
      if (this.#oldest === undefined) this.#oldest = pending;
      else this.#newest!.next = pending;
      this.#newest = pending;
      this.#unwritten ??= pending;
      if (command.length >= MANY_ARGUMENTS) this.#flush();
      else this.#flushSoon(isAlone && blockMs === undefined);
    });
  }

  /** Gives an EVALSHA as it is, or as an EVAL of `source` the first time on this socket. */
  withSource(command: readonly Argument[], source: string): readonly Argument[] {
    if (this.#scripts.has(command[1]!)) return command;
    this.#scripts.add(command[1]!);
    return command.toSpliced(0, 2, "EVAL", source);
  }

  subscribe(channel: string, listener: (message: string) => void): Promise<unknown> {
    this.#listeners.set(channel, listener);
    return this.send(["SUBSCRIBE", channel]);
  }

  /** Closes the socket once every command has its reply. */
  end(): void {
    this.#endsWhenIdle = true;
    if (this.#oldest === undefined) this.destroy();
  }

  destroy(reason = new Error("the connection was closed")): void {
    if (this.#failure !== undefined) return;
    this.#failure = reason;
    this.#socket.destroy();
    this.#onClosed();
    for (let pending = this.#oldest; pending !== undefined; pending = pending.next)
      pending.reject(new Closed(reason, pending.written));
    this.#oldest = this.#newest = this.#unwritten = this.#lastWritten = undefined;
  }

  /** Someone is waiting for a lone command. Otherwise the rest of the turn may bring more to write. */
  #flushSoon(isUrgent: boolean): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    // Fake timers may replace process.nextTick and queueMicrotask, but not a promise.
    if (isUrgent) void Promise.resolve().then(this.#flush);
    else setImmediate(this.#flush);
  }

  /** Writes for as long as the system takes the bytes, and at least `BURST`. The socket's "drain" asks for more. */
  readonly #flush = (): void => {
    const socket = this.#socket;
    const encoder = this.#encoder;
    this.#isFlushDue = false;
    if (socket.writableNeedDrain) return;
    try {
      for (let room = BURST; this.#unwritten !== undefined && (room > 0 || !socket.writableNeedDrain);) {
        this.#fillSlice();
        room -= encoder.length;
        encoder.flush(this.#write);
      }
    } catch (error) {
      this.destroy(error as Error);
    }
  };

  #fillSlice(): void {
    for (let pending; (pending = this.#unwritten) !== undefined && this.#encoder.length < WRITE_AT;) {
      this.#lastWritten = pending;
      pending.written = this.#encoder.add(pending.command) ? "all" : "part";
      if (pending.written === "part") return;
      this.#unwritten = pending.next;
    }
  }

  readonly #write = (bytes: Buffer): boolean => {
    // TLS never finishes a write at once, and a copy of its bytes costs less than a new slice.
    const isCopied = "encrypted" in this.#socket;
    this.#socket.write(isCopied ? Buffer.from(bytes) : bytes);
    return isCopied || this.#socket.writableLength === 0;
  };

  #shift(): Pending | undefined {
    const pending = this.#oldest;
    this.#oldest = pending?.next;
    if (this.#oldest !== undefined) return pending;
    this.#newest = this.#lastWritten = undefined;
    if (this.#endsWhenIdle) this.destroy();
    return pending;
  }

  /** Redis also sends an error unasked, or before it has read a whole command, and then reads no more. */
  #onErrorReply(error: ErrorReply): void {
    const pending = this.#shift();
    pending?.reject(error);
    if (pending?.written === "all" && !error.message.startsWith("ERR Protocol error")) return;
    for (let later = this.#oldest; later !== undefined; later = later.next) later.written = "none";
    this.destroy(error);
  }

  #onPush([kind, channel, message]: Buffer[]): void {
    if (String(kind) === "message") this.#listeners.get(String(channel))?.(String(message));
    // A subscription is confirmed by a push, in place of a reply.
    else if (String(kind) === "subscribe") this.#shift()?.resolve(undefined);
  }
}
