/** How much of a request a move takes. */
import { bytesOf, type Size } from "../store/scripts/bounds.ts";
import type { LuaValue } from "../store/scripts/lua.ts";
import type { Source } from "./moves.ts";
import type { Effect, Transition } from "./states.ts";

const LONGEST_NUMBER = 24;

/** Never less than the true size. Its route and its own fields take up to 5 arguments and 200 bytes. */
export function sizeOfMove(
  source: Source,
  { text = "", queue = "" }: Transition,
  effects: readonly Effect[],
): Size {
  const ref = source.kind === "new" ? "" : source.kind === "hash" ? source.field : source.member;
  let args = 5;
  let bytes = 200 + bytesOf(text) + bytesOf(ref) + 4 * bytesOf(queue);
  for (const { keyPositions, values } of effects) {
    args += values.length;
    for (const at of keyPositions)
      args += typeof values[at] === "string" ? 1 : (values[at] as string[]).length;
    for (const value of values) bytes += bytesOfValue(value);
  }
  return { args, bytes };
}

function bytesOfValue(value: LuaValue): number {
  if (typeof value === "string") return bytesOf(value);
  if (typeof value !== "object") return LONGEST_NUMBER;
  return Buffer.isBuffer(value) ? value.length : JSON.stringify(value).length;
}
