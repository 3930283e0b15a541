/**
 * Runs Lua functions in Redis, as one atomic step. A script is the prelude and the functions that a request calls.
 * The calls travel as JSON in its first argument, and jobs' texts beside that, so that no byte of them is changed.
 */
import { hash } from "node:crypto";
import { monotonicNow } from "../../base/timers.ts";
import type { RedisError } from "../../errors.ts";
import { wellFormed } from "../../protocol/ruby-safe.ts";
import type { Argument, Connection, SendOptions } from "../connection/connection.ts";
import { Dropped, isReply } from "../connection/failures.ts";
import { boundsOf, bytesOf, type Size, sizeOfArguments } from "./bounds.ts";
import type { KeyInput, LuaCall, LuaValue } from "./lua.ts";
import prelude from "./prelude.lua";
import type { Receipt, Receipts } from "./receipts.ts";
import withReceipt from "./with-receipt.lua";

/** Options of `runScript`. A script runs on a full Redis too, so that workers can drain it, unless it `addsJobs`. */
export interface ScriptOptions extends SendOptions {
  /** With a partition's receipts, it runs at most once, however often it has to be sent. */
  receipts?: Receipts;
  /** It runs on a full Redis although it `addsJobs`. */
  allowsOom?: boolean;
}

/** A call that has been written out, with all that it needs, for another request to `embed`. */
export interface EncodedCall {
  request: ScriptRequest;
  json: string;
  /** No less than it adds to that request. */
  size: Size;
}

/** A longer string is not worth escaping as JSON. */
const LONGEST_IN_JSON = 256;

/** By the names of their functions. */
const scripts = new Map<string, { sources: string[]; text: string; sha: string }>();

/** Runs one Lua function as a script, and gives its reply. */
export function runScript<Reply>(
  connection: Connection,
  call: LuaCall,
  options?: ScriptOptions,
): Promise<Reply> {
  return new ScriptRequest().run(connection, call, options);
}

/** Gathers the keys, texts and functions of a script whose function is given other calls to make. */
export class ScriptRequest {
  readonly keys = new Set<string>();
  readonly texts: Argument[] = [];
  readonly sources = new Map<string, string>();

  /** Gives the text's index in `ARGV`. */
  addText(text: Argument): number {
    return this.texts.push(text) + 1;
  }

  /** Gives what Lua's `invoke` takes. */
  encode({ name, source, values, keyPositions }: LuaCall): LuaValue[] {
    this.sources.set(name, source);
    for (const at of keyPositions) {
      const input = values[at] as KeyInput;
      if (typeof input === "string") this.keys.add(input);
      else for (const key of input) this.keys.add(key);
    }
    const encoded: LuaValue[] = [name];
    for (const value of values) encoded.push(this.encodeValue(value));
    return encoded;
  }

  encodeValue(value: LuaValue): LuaValue {
    // JSON would write `null`, which among a route's inputs means something else.
    if (typeof value === "number") return Number.isFinite(value) && value;
    const isText = typeof value === "string" ? value.length > LONGEST_IN_JSON : Buffer.isBuffer(value);
    return isText ? { argv: this.addText(value as Argument) } : (value ?? false);
  }

  /** Writes out a call in place of running it. Nothing may be added afterwards. */
  finish(call: LuaCall): EncodedCall {
    const json = wellFormed(JSON.stringify(this.encode(call)));
    let { bytes } = sizeOfArguments(this.texts);
    for (const key of this.keys) bytes += bytesOf(key);
    return {
      request: this,
      json,
      size: { args: this.keys.size + this.texts.length + 1, bytes: bytes + bytesOf(json) },
    };
  }

  /** Gives what Lua's `invokeEmbedded` takes. */
  embed({ request, json }: EncodedCall): LuaValue {
    for (const key of request.keys) this.keys.add(key);
    request.sources.forEach((source, name) => this.sources.set(name, source));
    const first = this.addText(json);
    for (const text of request.texts) this.addText(text);
    return [first, first + request.texts.length];
  }

  run<Reply>(connection: Connection, call: LuaCall, options: ScriptOptions = {}): Promise<Reply> {
    const write = this.encode(call);
    return boundsOf(connection).watch(
      options.receipts?.use((receipt) => this.#sendOnce<Reply>(connection, write, options, receipt)) ??
        this.#send<Reply>(connection, write, options),
    );
  }

  /** Gives a function that runs a call, for one that is made over and over. Its text becomes the last of `ARGV`. */
  prepare<Reply>(
    connection: Connection,
    call: LuaCall,
    options: ScriptOptions,
  ): (text: string) => Promise<Reply> {
    const { command, source } = this.#command(connection, this.encode(call), options);
    return (text) => sendScript(connection, command.concat(text), source, options);
  }

  async #sendOnce<Reply>(
    connection: Connection,
    write: LuaValue[],
    options: ScriptOptions,
    { key, serial, isFresh }: Receipt,
  ): Promise<Reply> {
    const send = (request: ScriptRequest, inner: LuaValue, spentMs = options.spentMs): Promise<Reply> => {
      const call = request.encode(withReceipt({ RECEIPT: key, serial, write: inner }));
      return request.#send(connection, call, { ...options, spentMs, mayResend: isFresh });
    };
    const startedAt = monotonicNow();
    try {
      return await send(this, write);
    } catch (error) {
      if (!(error instanceof Dropped && error.mayHaveRun && isFresh())) throw error;
      // It may be too large to get through. A small script can still learn its fate.
      const spentMs = (options.spentMs ?? 0) + monotonicNow() - startedAt;
      const reply = await send(new ScriptRequest(), undefined, spentMs).catch(() => Promise.reject(error));
      if (reply !== 0) return reply;
      throw new Dropped(error.message, false, { cause: error.cause });
    }
  }

  #send<Reply>(connection: Connection, call: LuaValue[], options: ScriptOptions): Promise<Reply> {
    const { command, source } = this.#command(connection, call, options);
    return sendScript(connection, command, source, options);
  }

  #command(
    connection: Connection,
    call: LuaValue[],
    options: ScriptOptions,
  ): { command: Argument[]; source: string } {
    const { text, sha } = this.#script(options.addsJobs && !options.allowsOom);
    // While a slot migrates, Redis runs a script if its declared keys are all still there, and then fails it
    // halfway at the first key that is not. With one that never exists declared too, it is refused whole.
    if (connection.migrationGuard !== undefined) this.keys.add(connection.migrationGuard);
    const head: Argument[] = ["EVALSHA", sha, String(this.keys.size), ...this.keys];
    return { command: head.concat(wellFormed(JSON.stringify(call)), this.texts), source: text };
  }

  #script(needsRoom = false): { text: string; sha: string } {
    const names = [...this.sources.keys()].sort();
    const sources = names.map((name) => this.sources.get(name)!);
    const id = `${needsRoom} ${names.join()}`;
    let script = scripts.get(id);
    // A hot reload may have changed a plugin's function.
    if (script === undefined || script.sources.some((source, at) => source !== sources[at])) {
      const functions = names.map(
        (name, at) => `functions[${JSON.stringify(name)}] = (function()\n${sources[at]}\nend)()\n`,
      );
      const text = `#!lua${needsRoom ? "" : " flags=allow-oom"}\n${prelude}${functions.join("")}return invoke(cjson.decode(ARGV[1]))`;
      scripts.set(id, (script = { sources, text, sha: hash("sha1", text) }));
    }
    return script;
  }
}

async function sendScript<Reply>(
  connection: Connection,
  command: readonly Argument[],
  source: string,
  options: ScriptOptions,
): Promise<Reply> {
  try {
    return await connection.send<Reply>(command, options.mayResend ? { source, ...options } : options);
  } catch (error) {
    if (!isReply(error, "NOSCRIPT") || (error as RedisError).mayHaveRun) throw error;
    return connection.send<Reply>(command.toSpliced(0, 2, "EVAL", source), options);
  }
}
