/** Writes as many moves as fit in one request, in the form that moves.lua reads, and reads its reply. */
import type { Keys } from "../protocol/keys.ts";
import type { Size } from "../store/scripts/bounds.ts";
import type { KeyInput, LuaCall, LuaValue } from "../store/scripts/lua.ts";
import { ScriptRequest } from "../store/scripts/request.ts";
import type { Move, MoveResults, MoveStatus, Source } from "./moves.ts";
import type { Effect, State, Transition } from "./states.ts";

export type MovesReply = [statuses: [number, Buffer][], errors: [number, Buffer][], actionResult: Buffer];

/** Consecutive moves between the same two places, whose effects call the same functions. */
interface Route {
  kind: Move["source"]["kind"];
  from: Transition["from"];
  fromKey: string | undefined;
  to: State;
  toKey: string | undefined;
  queue: string | undefined;
  /** Whether scores count from now. */
  isRelative: boolean;
  /** Those of the first move. */
  guards: LuaValue[][] | undefined;
  effects: LuaValue[][] | undefined;
  /** For each move: the inputs of its guards and effects, unless it is the first; its place, its text and its score. */
  values: (LuaValue | null)[];
}

/** From this length on, a new text that is mostly the member that it replaces is sent as the difference. */
const LONG_TEXT = 1 << 16;

export class MoveBatch {
  readonly request: ScriptRequest;
  readonly routes: Route[] = [];
  /** The moves that it holds. */
  readonly moves: Move[] = [];
  /** For each, its field or the index of its member's text. */
  readonly refs: LuaValue[] = [];
  readonly #keys: Keys;
  readonly #queuePrefix: string;
  /** The last route's. */
  #values: Route["values"] = [];

  /** Takes the moves from `start` on, for as long as they fit in `most`, and always the first. */
  constructor(keys: Keys, moves: readonly Move[], most: Size, start = 0, request = new ScriptRequest()) {
    this.request = request;
    this.#keys = keys;
    this.#queuePrefix = keys.queue("");
    let bytes = 0;
    let spare = 0;
    for (let at = start; at < moves.length; at++) {
      const { size, transition } = moves[at]!;
      // An effect of `onTransitions` may add a key for each job that uses a plugin, and three once it is stored.
      if (transition.job?.tq !== undefined) spare += transition.from === "new" ? 1 : 3;
      const args = Math.max(request.keys.size + request.texts.length + size.args + spare, at - start);
      if (at > start && (bytes + size.bytes > most.bytes || args > most.args)) break;
      bytes += size.bytes;
      this.#add(moves[at]!);
    }
  }

  results([exceptions, errors]: MovesReply): MoveResults {
    const statuses = Array<MoveStatus>(this.moves.length).fill("moved");
    for (const [index, status] of exceptions) statuses[index] = String(status);
    return {
      statuses,
      effectErrors: errors.map(([index, message]) => ({ index, message: String(message) })),
    };
  }

  encode(effects: readonly Effect[]): LuaValue[][] | false {
    return effects.length > 0 && effects.map((effect) => this.encodeCall(effect));
  }

  encodeCall(call: LuaCall): LuaValue[] {
    for (const at of call.keyPositions) this.#addKeys(call.values[at] as KeyInput);
    return this.request.encode(call);
  }

  /** A call that is given a queue may enqueue there, so the script is given the queue's sorted set too. */
  #addKeys(key: KeyInput): void {
    if (typeof key !== "string") return key.forEach((each) => this.#addKeys(each));
    this.request.keys.add(key);
    if (key.startsWith(this.#queuePrefix))
      this.request.keys.add(this.#keys.prioritized(key.slice(this.#queuePrefix.length)));
  }

  #add(move: Move): void {
    const { request } = this;
    const { source, transition, effects } = move;
    const { text, due, waitList } = transition;
    const previous = this.moves.length > 0 ? this.moves[this.moves.length - 1] : undefined;
    if (previous !== undefined && haveOneRoute(previous, move)) {
      if (effects.length > 0) {
        this.#addChangedInputs(effects, previous.effects, true);
        this.#addChangedInputs(effects, previous.effects, false);
      }
    } else this.#addRoute(move);
    const ref =
      source.kind === "hash" ? source.field : source.kind !== "new" && request.addText(source.member);
    let newText: LuaValue = false;
    if (source.kind === "zset" && text !== undefined && text.length >= LONG_TEXT) {
      const [head, first, last, tail] = difference(Buffer.from(source.member), Buffer.from(text));
      newText = [request.addText(head), first, last, request.addText(tail)];
    } else if (text !== undefined) newText = request.addText(text);
    this.#values.push(ref, newText, waitList?.score ?? (due?.ms ?? 0) / 1000);
    this.moves.push(move);
    this.refs.push(ref);
  }

  /** `null` stands for an input that the move before had too. Lua may change a table, so each is sent again. */
  #addChangedInputs(effects: readonly Effect[], before: readonly Effect[], areGuards: boolean): void {
    for (let index = 0; index < effects.length; index++) {
      const { isGuard = false, values, keyPositions } = effects[index]!;
      if (isGuard !== areGuards) continue;
      for (let at = 0; at < values.length; at++) {
        const value = values[at];
        const isSame = typeof value !== "object" && value === before[index]!.values[at];
        if (!isSame && keyPositions.includes(at)) this.#addKeys(value as KeyInput);
        this.#values.push(isSame ? null : this.request.encodeValue(value));
      }
    }
  }

  #addRoute({ source, transition, effects }: Move): void {
    const keys = this.#keys;
    const { from, to, queue } = transition;
    const fromKey = keyOf(source);
    const toKey = destinationOf(keys, transition);
    if (fromKey !== undefined) this.request.keys.add(fromKey);
    if (toKey !== undefined) this.request.keys.add(toKey);
    if (to === "enqueued") this.request.keys.add(keys.prioritized(queue!));
    this.routes.push({
      kind: source.kind,
      from,
      fromKey,
      to,
      toKey,
      queue,
      isRelative: isRelative(transition),
      guards: this.encode(effects.filter(({ isGuard }) => isGuard)) || undefined,
      effects: this.encode(effects.filter(({ isGuard }) => !isGuard)) || undefined,
      values: (this.#values = []),
    });
  }
}

function keyOf(source: Source): string | undefined {
  return source.kind === "hash" || source.kind === "zset" ? source.key : undefined;
}

function isRelative({ to, due }: Transition): boolean {
  return to === "dead" || due?.kind === "in";
}

function haveOneRoute(first: Move, second: Move): boolean {
  const a = first.transition;
  const b = second.transition;
  if (a.from !== b.from || a.to !== b.to || isRelative(a) !== isRelative(b)) return false;
  if (a.to === "enqueued" ? a.queue !== b.queue : a.waitList?.key !== b.waitList?.key) return false;
  if (keyOf(first.source) !== keyOf(second.source) || first.effects.length !== second.effects.length)
    return false;
  for (let at = 0; at < first.effects.length; at++) {
    const one = first.effects[at]!;
    const other = second.effects[at]!;
    // After a hot reload, two functions may have one name.
    if (one.name !== other.name || one.source !== other.source || one.isGuard !== other.isGuard) return false;
  }
  return true;
}

/** The key that a transition puts its job in, if it puts it anywhere. */
export function destinationOf(keys: Keys, { to, queue, waitList }: Transition): string | undefined {
  if (to === "enqueued") return keys.queue(queue!);
  if (to === "scheduled") return keys.schedule;
  if (to === "retrying") return keys.retry;
  return to === "dead" ? keys.dead : waitList?.key;
}

/**
 * `text` as a head, a range of `member` and a tail, so that a large job is not sent twice in one request. Edits
 * leave a job's arguments alone, and those are most of it, so the two are matched outwards from the middle.
 */
function difference(member: Buffer, text: Buffer): [head: Buffer, first: number, last: number, tail: Buffer] {
  const middle = text.length >> 1;
  const searchFrom = Math.max(0, middle - LONG_TEXT);
  const shift = Math.max(0, member.indexOf(text.subarray(middle, middle + 1024), searchFrom)) - middle;
  let [start, end] = [middle, middle];
  while (start > 0 && text[start - 1] === member[start - 1 + shift]) start--;
  while (end < text.length && text[end] === member[end + shift]) end++;
  return [text.subarray(0, start), start + shift + 1, end + shift, text.subarray(end)];
}
