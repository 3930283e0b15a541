// The order of the test files. Vitest's own runs one project after the other and, with no earlier run to go by,
// the largest files first, so a slow file may start late and end the run alone.
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Those that compute alternate with those that mostly wait, so that the waiting is done while the cores are busy. */
const SLOWEST = [
  "package/install",
  "faults/hosted-worker",
  "faults/chaos/chaos",
  "faults/crash-blame",
  "faults/processes",
  "web/recipes",
  "faults/large-results",
  "behaviour/claiming-ahead",
  "faults/outage",
  "faults/cuts",
  "faults/memory",
  "testing/endless",
];

function rank({ moduleId }: TestSpecification) {
  const index = SLOWEST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
  return index < 0 ? SLOWEST.length : index;
}

export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
