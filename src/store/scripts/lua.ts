/**
 * Lua functions as TypeScript sees them. A function's parameter list is the one declaration of its inputs: names
 * in capitals are Redis keys, and the rest are arguments. The build derives the type of each `.lua` file from it.
 */
import { processWide } from "../../base/process-wide.ts";

/**
 * It arrives in Lua as the same kind of value. `undefined` arrives as `false`, and inside an object as `nil`. A number
 * that is not finite arrives as `false` too.
 */
export type LuaValue = string | number | boolean | undefined | Buffer | object;

/** A function with its inputs: a script to run, or an effect to go with a transition. */
export interface LuaCall {
  readonly name: string;
  readonly source: string;
  /** In the order of the parameters. */
  readonly values: readonly LuaValue[];
  /** Which of them are keys. */
  readonly keyPositions: readonly number[];
}

export type KeyInput = string | readonly string[];

/** Takes a function's inputs by name. A key may be a list of keys. */
export type LuaFunction<Names extends string> = (inputs: {
  [Name in Names]: Name extends Uppercase<Name> ? KeyInput : LuaValue;
}) => LuaCall;

/** Every function that this process has loaded, by its name. */
const loaded = processWide("lua", () => new Map<string, { names: string[]; call: LuaFunction<string> }>());

/**
 * Makes a Lua function callable. `name` must differ from every other function's, and `source` must end in a
 * `return function(...)` that starts a line.
 *
 * ```ts
 * const count = luaFunction<"KEY" | "by">("stats/count", `return function(KEY, by) redis.call("INCRBY", KEY, by) end`);
 * ```
 */
export function luaFunction<Names extends string>(name: string, source: string): LuaFunction<Names> {
  const parameters = /^return function\(([^)]*)\)/m.exec(source)?.[1];
  if (parameters === undefined)
    throw new TypeError(`No line of the Lua of ${name} starts with "return function(".`);
  const names = (parameters.match(/\w+/g) ?? []) as Names[];
  const keyPositions = names.flatMap((each, at) => (each === each.toUpperCase() ? at : []));
  const call: LuaFunction<Names> = (inputs) => ({
    name,
    source,
    values: names.map((each) => inputs[each]),
    keyPositions,
  });
  loaded.set(name, { names, call: call as LuaFunction<string> });
  return call;
}

/** A call's inputs by name. With the function's name, they let another process make the same call. */
export function inputsOf({ name, values }: LuaCall): Record<string, LuaValue> {
  return Object.fromEntries(loaded.get(name)!.names.map((each, at) => [each, values[at]]));
}

/** The function of that name, if this process has loaded it. */
export function luaFunctionNamed(name: string): LuaFunction<string> | undefined {
  return loaded.get(name)?.call;
}
