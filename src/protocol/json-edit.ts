/** Reads and changes single members of a JSON object in its text, without parsing the rest. */

/** New JSON text for each named member of an object; `undefined` removes the member. */
export type Edits = Record<string, string | undefined>;

/**
 * Changes some members of a valid JSON object and leaves the others' bytes as they are, so that spellings
 * such as `1.0` survive.
 */
export function editMembers(objectText: string, edits: Edits): string {
  const names = Object.keys(edits);
  const isFound = names.map(() => false);
  let edited = "";
  const add = (members: string): void => void (edited += edited === "" ? members : `,${members}`);
  // Members that stay are copied a run at a time.
  let runStart = objectText.indexOf("{") + 1;
  let runEnd = runStart;
  forEachMember(objectText, (name, start, valueStart, end) => {
    const at = names.indexOf(name);
    if (at < 0) return void (runEnd = end);
    isFound[at] = true;
    if (runEnd > runStart) add(objectText.slice(runStart, runEnd));
    if (edits[name] !== undefined) add(objectText.slice(start, valueStart) + edits[name]);
    runStart = end + 1;
  });
  if (runEnd > runStart) add(objectText.slice(runStart, runEnd));
  names.forEach((name, at) => {
    if (!isFound[at] && edits[name] !== undefined) add(`${JSON.stringify(name)}:${edits[name]}`);
  });
  return `{${edited}}`;
}

/** The bytes of one member's value. Of repeated names the last counts, as in `JSON.parse`. */
export function memberText(objectText: string, wanted: string): string | undefined {
  let value: string | undefined;
  forEachMember(objectText, (name, _start, valueStart, end) => {
    if (name === wanted) value = objectText.slice(valueStart, end);
  });
  return value;
}

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;

/** A member starts just after the brace or comma before it, and ends at the one after it. */
function forEachMember(
  text: string,
  visit: (name: string, start: number, valueStart: number, end: number) => void,
): void {
  let start = text.indexOf("{") + 1;
  for (let nameStart; (nameStart = text.indexOf('"', start)) >= 0;) {
    const nameEnd = endOfString(text, nameStart);
    const spelled = text.slice(nameStart + 1, nameEnd - 1);
    const name = spelled.includes("\\") ? (JSON.parse(`"${spelled}"`) as string) : spelled;
    const valueStart = text.indexOf(":", nameEnd) + 1;
    const end = endOfValue(text, valueStart);
    visit(name, start, valueStart, end);
    start = end + 1;
  }
}

/** The index of the comma or brace that follows the value at `start`. */
function endOfValue(text: string, start: number): number {
  let depth = 0;
  let index = start;
  for (; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) index = endOfString(text, index) - 1;
    else if (code === 0x7b || code === 0x5b) depth++;
    else if ((code === 0x7d || code === 0x5d) && --depth < 0) break;
    else if (code === COMMA && depth === 0) break;
  }
  return index;
}

/** The index just past the string that opens at `start`. */
export function endOfString(text: string, start: number): number {
  for (let quote = start; (quote = text.indexOf('"', quote + 1)) >= 0;) {
    let backslashes = 0;
    while (text.charCodeAt(quote - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}
