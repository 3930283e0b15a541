// Writes users' values as JSON that reads back equal, or refuses them by their path. Most values are plain JSON:
// one quick walk shows that, and JSON.stringify writes them. The rest go through a writer of our own.
import { constants } from "node:buffer";
import { types } from "node:util";
import { ArgumentError } from "../errors.ts";
import { dataKeysOf, hasMethods } from "./json-instances.ts";
import type { Marks, Path } from "./json-marks.ts";

/** Ruby's JSON parser refuses anything nested deeper. */
export const MAX_DEPTH = 100;

/** An escape takes up to six characters, so this much always fits in one of V8's strings. */
const ALWAYS_FITS = Math.floor(constants.MAX_STRING_LENGTH / 6);

/** A value's JSON, and its marks if it needs any to read back equal. */
export interface Written {
  json: string;
  marks: Marks | undefined;
}

/**
 * Throws an `ArgumentError` that names the offending path from `name`. `depth` is how many containers will
 * enclose the text. It gives up early on what is sure to be over `maxBytes`; the caller measures what it stores.
 */
export function writeJson(
  value: unknown,
  name: string,
  depth: number,
  maxBytes: number = constants.MAX_STRING_LENGTH,
): Written {
  if (isPlainJson(value, depth, maxBytes)) return { json: JSON.stringify(value), marks: undefined };
  return new Writer(name, depth, maxBytes).write(value);
}

/** Whether `JSON.stringify` is right for this value. */
export function isPlainJson(value: unknown, depth: number, maxBytes: number): boolean {
  return roomAfter(value, depth, Math.min(maxBytes, ALWAYS_FITS)) >= 0;
}

/** `room` less the fewest characters that the value takes. Below zero if it does not fit, or is not plain. */
function roomAfter(value: unknown, depth: number, room: number): number {
  if (typeof value === "string") return room - value.length - 1;
  if (typeof value === "number") return Number.isFinite(value) && !needsFraction(value) ? room - 1 : -1;
  if (typeof value === "boolean" || value === null) return room - 1;
  if (typeof value !== "object" || depth >= MAX_DEPTH) return -1;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (Array.isArray(value)) {
    if (prototype !== Array.prototype) return -1;
    for (let index = 0; index < value.length && room >= 0; index++)
      room = roomAfter(value[index], depth + 1, room);
    return room - 1;
  }
  if ((prototype !== Object.prototype && prototype !== null) || hasSymbolKey(value)) return -1;
  for (const key in value) {
    const item = (value as Record<string, unknown>)[key];
    // Most members are strings, and a call for each would show.
    if (typeof item === "string") room -= key.length + item.length + 1;
    else if (item !== undefined) room = roomAfter(item, depth + 1, room - key.length);
    if (room < 0) break;
  }
  return room - 1;
}

function hasSymbolKey(object: object): boolean {
  const symbols = Object.getOwnPropertySymbols(object);
  if (symbols.length === 0) return false;
  return symbols.some((key) => Object.prototype.propertyIsEnumerable.call(object, key));
}

/** Without a fraction, -0 would read back as 0 and a huge float as a bigint. */
function needsFraction(value: number): boolean {
  return value === 0 ? 1 / value < 0 : Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
}

/** Writes one value that is not plain JSON. */
class Writer {
  readonly #name: string;
  readonly #depth: number;
  readonly #maxBytes: number;
  /** Where it is in the value, and the containers that it is inside. */
  readonly #path: Path = [];
  readonly #holders: object[] = [];
  #json = "";
  #marks: Marks | undefined;

  constructor(name: string, depth: number, maxBytes: number) {
    this.#name = name;
    this.#depth = depth;
    this.#maxBytes = Math.min(maxBytes, constants.MAX_STRING_LENGTH);
  }

  write(value: unknown): Written {
    this.#value(value);
    return { json: this.#json, marks: this.#marks };
  }

  #value(value: unknown): void {
    switch (typeof value) {
      case "string":
        return this.#string(value);
      case "boolean":
        return this.#add(String(value));
      case "number":
        if (!Number.isFinite(value)) throw this.#notJson(String(value));
        return this.#add(Object.is(value, -0) ? "-0.0" : needsFraction(value) ? `${value}.0` : String(value));
      case "bigint":
        if (Number.isSafeInteger(Number(value))) this.#mark("bigints");
        return this.#add(String(value));
      case "undefined":
        this.#mark("undefineds");
        return this.#add("null");
      case "object":
        if (value === null) return this.#add("null");
        return types.isDate(value) ? this.#date(value) : this.#container(value);
      default:
        throw this.#notJson(`a ${typeof value}`);
    }
  }

  #string(text: string): void {
    this.#requireRoom(text.length);
    let json: string;
    try {
      json = JSON.stringify(text);
    } catch {
      // With its escapes it is longer than any string can be.
      throw this.#tooLarge();
    }
    this.#add(json);
  }

  #date(date: Date): void {
    if (Number.isNaN(date.getTime())) throw this.#refusal(this.#path, "is an invalid Date");
    this.#mark("dates");
    // A subclass may write its own time zone.
    this.#add(`"${Date.prototype.toISOString.call(date)}"`);
  }

  #container(container: object): void {
    const holders = this.#holders;
    if (holders.includes(container)) throw this.#refusal(this.#path, "is a circular reference");
    if (holders.push(container) + this.#depth > MAX_DEPTH)
      throw this.#refusal(
        this.#path.slice(0, 1),
        `is nested more than ${MAX_DEPTH} deep, which is the limit`,
      );
    if (hasMethods(container)) throw this.#notJson(`${classOf(container)} (an object with methods)`);
    if (Array.isArray(container)) this.#items(container);
    else this.#members(container);
    holders.pop();
  }

  #items(array: unknown[]): void {
    this.#requireRoom(array.length);
    this.#add("[");
    for (let index = 0; index < array.length; index++) {
      if (index > 0) this.#add(",");
      this.#child(index, array[index]);
    }
    this.#add("]");
  }

  #members(object: object): void {
    if (hasSymbolKey(object)) throw this.#notJson("an object with a symbol key");
    this.#add("{");
    let count = 0;
    for (const key of dataKeysOf(object)) {
      const item: unknown = Reflect.get(object, key);
      if (item === undefined) continue;
      if (count++ > 0) this.#add(",");
      this.#string(key);
      this.#add(":");
      this.#child(key, item);
    }
    this.#add("}");
  }

  #child(key: string | number, item: unknown): void {
    this.#path.push(key);
    this.#value(item);
    this.#path.pop();
  }

  #add(json: string): void {
    this.#requireRoom(json.length);
    this.#json += json;
  }

  #mark(kind: keyof Marks): void {
    ((this.#marks ??= {})[kind] ??= []).push([...this.#path]);
  }

  #requireRoom(length: number): void {
    if (this.#json.length + length > this.#maxBytes) throw this.#tooLarge();
  }

  #tooLarge(): ArgumentError {
    const isLimited = this.#maxBytes < constants.MAX_STRING_LENGTH;
    const size = isLimited ? overLimit(this.#maxBytes) : "larger than any payload can be";
    return this.#refusal([], `is ${size}. Store the data elsewhere and pass its id`);
  }

  #notJson(what: string): ArgumentError {
    return this.#refusal(
      this.#path,
      `is ${what}, which JSON cannot hold. Pass strings, numbers, bigints, booleans, null, Dates, arrays and ` +
        "objects that have only data",
    );
  }

  #refusal(path: Path, reason: string): ArgumentError {
    return new ArgumentError(`${formatPath(this.#name, path)} ${reason}.`);
  }
}

function classOf(object: object): string {
  const name: unknown = (Object.getPrototypeOf(object) as object).constructor?.name;
  if (typeof name !== "string" || name === "") return "an instance of a class";
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

export function overLimit(maxBytes: number): string {
  const limit = maxBytes % 2 ** 20 === 0 ? `${maxBytes / 2 ** 20} MiB` : `${maxBytes} bytes`;
  return `over the limit of ${limit} (maxPayloadBytes)`;
}

/** A path as it would be written in code: `args[0].when`. */
export function formatPath(name: string, path: readonly PropertyKey[]): string {
  const step = (key: PropertyKey): string => {
    if (typeof key !== "string") return `[${String(key)}]`;
    return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  };
  return name + path.map(step).join("");
}
