// JSON has no Date, no undefined, and no bigint that differs from a number. They are written as an ISO string,
// null and an integer, which any language reads, and their places are stored beside the JSON as marks.

/** The keys and indexes that lead to a value inside another. */
export type Path = (string | number)[];

/** Where the JSON stands for something else. */
export interface Marks {
  /** Integers that were bigints, and would read back as numbers. */
  bigints?: Path[];
  /** ISO strings that were Dates. */
  dates?: Path[];
  /** Items of an array that were `undefined`. */
  undefineds?: Path[];
}

export const MARK_NAMES = ["bigints", "dates", "undefineds"] as const;

export function hasMarks({ bigints, dates, undefineds }: Partial<Record<keyof Marks, unknown>>): boolean {
  return bigints !== undefined || dates !== undefined || undefineds !== undefined;
}

export function areMarks(fields: Record<string, unknown>): boolean {
  if (!hasMarks(fields)) return true;
  const isStep = (step: unknown): boolean => typeof step === "string" || typeof step === "number";
  const isPath = (path: unknown): boolean => Array.isArray(path) && path.every(isStep);
  return MARK_NAMES.every((name) => {
    const paths = fields[name];
    return paths === undefined || (Array.isArray(paths) && paths.every(isPath));
  });
}

/**
 * Gives `value` with what was marked put back, in place. Another program may have changed the JSON since, so a
 * mark that no longer fits is skipped.
 */
export function restoreMarked(value: unknown, { bigints = [], dates = [], undefineds = [] }: Marks): unknown {
  const root = [value];
  const locate = (path: Path): [holder: unknown, key: string | number, found: unknown] => {
    const steps = [0, ...path];
    const key = steps.pop()!;
    const holder = steps.reduce(childOf, root);
    return [holder, key, childOf(holder, key)];
  };
  for (const [holder, key, found] of bigints.map(locate)) {
    if (Number.isInteger(found)) Reflect.set(holder as object, key, BigInt(found as number));
  }
  for (const [holder, key, found] of dates.map(locate)) {
    if (typeof found !== "string") continue;
    const date = new Date(found);
    if (date.toJSON() === found) Reflect.set(holder as object, key, date);
  }
  for (const [holder, key, found] of undefineds.map(locate)) {
    // The last arguments are not stored if they are undefined.
    if (Array.isArray(holder) && (found === null || key === holder.length))
      Reflect.set(holder, key, undefined);
  }
  return root[0];
}

/** Only own members, so that no path leads to a prototype. */
function childOf(holder: unknown, key: string | number): unknown {
  const isObject = typeof holder === "object" && holder !== null;
  return isObject && Object.prototype.propertyIsEnumerable.call(holder, key)
    ? Reflect.get(holder, key)
    : undefined;
}
