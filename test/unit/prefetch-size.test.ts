import { expect, test } from "vitest";
import { PrefetchSize } from "../../src/worker/fetching/prefetch-size.ts";

/** Ten slots that have finished this many jobs, each of `runMs`, on a link with this round trip. */
function after(runs: number, runMs: number, roundTripMs = 1) {
  const size = new PrefetchSize(10);
  for (let trip = 0; trip < 50; trip++) size.recordRoundTrip(roundTripMs);
  for (let run = 0; run < runs; run++) size.recordRun(runMs);
  return size;
}

test("nothing is prefetched before a job has run", () => {
  expect(after(0, 0).ahead(0)).toBe(0);
});

test("quick jobs are prefetched as fast as they have lately ended, up to a cap", () => {
  expect(after(200, 0.01).ahead(0)).toBe(200);
  expect(after(50_000, 0.001).ahead(0)).toBe(3000);
});

test("no more are prefetched than the slots can run in two round trips and a millisecond", () => {
  expect(after(1000, 1).ahead(0)).toBe(30);
  expect(after(1000, 1, 10).ahead(0)).toBe(210);
});

test("slow jobs are not prefetched, even if many end together or the link is very slow", () => {
  expect(after(1000, 5).ahead(0)).toBe(0);
  expect(after(1000, 100, 2000).ahead(0)).toBe(0);
});

test("one slow job among quick ones stops the prefetching", () => {
  const size = after(100, 0.01);
  size.recordRun(1000);
  expect(size.ahead(0)).toBe(0);
});

test("the size fades once jobs stop ending", () => {
  const size = after(200, 0.01);
  expect([0, 6, 60].map((now) => size.ahead(now))).toEqual([200, Math.floor(200 / Math.E), 0]);
});

test("a prefetched job may wait longer on a slow link, but not after one slow reply", () => {
  const size = after(0, 0);
  const usual = size.patienceMs;
  size.recordRoundTrip(5000);
  expect(size.patienceMs).toBeLessThan(1.5 * usual);

  const far = after(0, 0, 20);
  expect(far.patienceMs).toBeGreaterThan(4 * 20);
  far.recordRoundTrip(1);
  expect(far.patienceMs).toBe(usual);
});

test("the size stays under what could lately be had at once, and then grows back", () => {
  const size = after(50_000, 0.001);
  size.recordCeiling(1000);
  expect(size.ahead(0)).toBe(900);
  for (let trip = 0; trip < 150; trip++) size.recordRoundTrip(1);
  expect(size.ahead(0)).toBe(3000);
});

test("fewer are prefetched while many jobs end with a move", () => {
  const size = after(50_000, 0.001);
  size.recordMoves(10);
  expect(size.ahead(0)).toBe(3000);
  size.recordMoves(1500);
  expect(size.ahead(0)).toBe(800);
});
