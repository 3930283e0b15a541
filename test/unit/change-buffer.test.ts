import { expect, test } from "vitest";
import { ChangeBuffer, type Part, type PendingMove } from "../../src/worker/fetching/change-buffer.ts";
import type { Claim } from "../../src/worker/running/claim.ts";

const BOUNDS = { args: 3900, bytes: 4 << 20 };
const claimOf = (id: number, observedBytes = 100) => ({ id, observedBytes, hasMoves: false }) as Claim;
const moveOf = (claim: Claim) => ({ claim, move: {} }) as PendingMove;

/** Its parts take a tenth of the bytes that observers may send, and 100 for each move. */
function newBuffer() {
  return new ChangeBuffer({
    bounds: () => BOUNDS,
    encode(moves, succeeded) {
      const bytes = succeeded.reduce(
        (sum, { observedBytes }) => sum + observedBytes / 10,
        100 * moves.length,
      );
      return { call: { size: { args: moves.length || 1, bytes } }, batch: { moves } } as Part;
    },
  });
}

function changesIn(parts: Part[]) {
  return parts.flatMap(({ moves, ids }) => [
    ...moves.map(({ claim }) => `move ${claim.id}`),
    ...ids.map((id) => `success ${id}`),
  ]);
}

test("a job's success does not overtake its move when the exchange that had the move is lost", () => {
  const buffer = newBuffer();
  const claims = Array.from({ length: 100 }, (_, id) => claimOf(id));
  buffer.addMove(moveOf(claims[7]!));
  const lost = buffer.take(BOUNDS);
  for (const claim of claims) buffer.addSuccess(claim);
  buffer.encodeAhead();

  buffer.restore(lost);

  expect(changesIn(buffer.take(BOUNDS))).toEqual(["move 7", ...claims.map(({ id }) => `success ${id}`)]);
});

test("changes that were encoded ahead go again in smaller requests, each once", () => {
  const buffer = newBuffer();
  const expected: string[] = [];
  for (let id = 0; id < 3000; id++) {
    const isMove = id >= 1000 && id < 2000;
    if (isMove) buffer.addMove(moveOf(claimOf(id)));
    else buffer.addSuccess(claimOf(id, id < 1000 ? 200 : 8000));
    expected.push(`${isMove ? "move" : "success"} ${id}`);
    if (id % 300 === 0) buffer.encodeAhead();
  }
  buffer.restore(buffer.take(BOUNDS));

  const least = { args: 60, bytes: 1 << 16 };
  const sent: string[] = [];
  while (!buffer.isEmpty) {
    const parts = buffer.take(least);
    for (const unit of ["args", "bytes"] as const)
      expect(parts.reduce((sum, { call }) => sum + call.size[unit], 0)).toBeLessThanOrEqual(least[unit]);
    sent.push(...changesIn(parts));
  }

  expect(sent.toSorted()).toEqual(expected.toSorted());
  const moves = (changes: string[]) => changes.filter((change) => change.startsWith("move"));
  expect(moves(sent)).toEqual(moves(expected));
});
