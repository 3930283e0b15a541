// A process can stand still past its lease, as in a paused container, and then go on from where it was.
import { appendFileSync } from "node:fs";
import { expect } from "vitest";
import { eventually } from "../support/index.ts";
import { CLAIM_ON_WAKE, drained, fleet, NAP, sorted, test, times } from "./support.ts";

const FREEZE = `const freeze = (job) => (note("freeze", job), process.kill(process.pid, "SIGSTOP"));`;
const QUICK = `${FREEZE}
  tq.job("Quick", { perform(job, freezes) { note("start", job); if (freezes) freeze(job); } });`;
/** Enough for the worker to be prefetching when the one in the middle freezes it. */
const BACKLOG = times(10_000, (n): [boolean] => [n === 5000]);

test("a process frozen past its lease aborts its jobs, settles none of them, and carries on", async ({
  app,
  tq,
  store,
  journal,
}) => {
  const frozen = fleet(
    app,
    `${journal.source} ${NAP}
    tq.on("death", (payload) => note("death", payload));
    tq.job("Listen", { perform: (job) => (note("start", job), aborted(job).finally(() => note("abort", job))) });
    tq.job("Fail", { async perform(job) { note("start", job); await until("thawed"); throw new Error("late"); } });`,
  )();
  const listener = await tq.push({ class: "Listen", args: [] });
  const failers = [
    await tq.push({ class: "Fail", args: [] }),
    await tq.push({ class: "Fail", args: [], retry: 0 }),
  ];
  await journal.reaches("start", 3);
  frozen.signal("SIGSTOP");

  const elsewhere: string[] = [];
  for (const name of ["Listen", "Fail"]) tq.job(name, { perform: (job) => elsewhere.push(job.jid) });
  const other = await app.worker(tq, { lease: "1s" });
  await drained(store);
  await other.stop();
  appendFileSync(journal.path, "thawed\n");
  frozen.signal("SIGCONT");

  await journal.reaches("abort", 1);
  await frozen.waitForLog({ msg: /no longer lists/ });
  const next = await tq.push({ class: "Nap", args: [100] });
  await journal.reaches("end", 1);
  await frozen.kill("SIGTERM");
  expect(sorted(elsewhere)).toEqual(sorted([listener, ...failers]));
  expect(journal.jids("end")).toEqual([next]);
  expect(journal.jids("death")).toEqual([]);
  expect(await store.isEmpty()).toBe(true);
});

test("an idle process that was handed a job while frozen does not start it once it has run elsewhere", async ({
  app,
  tq,
  store,
  proxy,
  journal,
}) => {
  let isStandingBy = false;
  const watch = (isSent: boolean) => (command: string) => {
    if (CLAIM_ON_WAKE.test(command)) isStandingBy = isSent;
    return false;
  };
  void proxy.loseCommand(watch(true));
  void proxy.loseReply(watch(false));
  const frozen = fleet(app, journal.source + NAP, { redis: proxy.url })();
  // The first claim on waking teaches Redis its script.
  await eventually(() => isStandingBy);
  const warmUp = await tq.push({ class: "Nap", args: [0] });
  await drained(store);
  await eventually(() => isStandingBy);
  frozen.signal("SIGSTOP");

  await tq.job("Nap", { perform() {} }).performAsync();
  expect(await store.queue("default")).toEqual([]);
  const other = await app.worker(tq, { lease: "1s" });
  await drained(store);
  await other.stop();
  frozen.signal("SIGCONT");

  const next = await tq.push({ class: "Nap", args: [0] });
  await drained(store);
  expect(journal.jids("start")).toEqual([warmUp, next]);
});

test.concurrent.for([
  ["were prefetched", QUICK, BACKLOG, 5001],
  [
    "waited in a group",
    `${FREEZE}
    tq.job("Quick", { gather: { size: 10, wait: "500ms" }, performMany: (jobs) => jobs.forEach((job) => note("start", job)) });
    tq.job("Last", { perform: freeze });`,
    times(3, () => []),
    0,
  ],
  [
    "waited for a plugin's check",
    `${FREEZE}
    const beforeStart = async ({ job }) => void (job.payload.args[0] && freeze(job));
    tq.use({ name: "check", setup: () => ({ serve: () => ({ wants: () => true, beforeStart }) }) });
    tq.job("Quick", { perform: (job) => note("start", job) });`,
    [[true]],
    0,
  ],
] as const)(
  "jobs that %s do not start once they have run elsewhere",
  async ([where, source, args, started], { app, tq, store, journal }) => {
    const elsewhere = new Set<string>();
    const Quick = tq.job("Quick", { perform: ({ jid }, _freezes?: boolean) => void elsewhere.add(jid) });
    const jids = await Quick.performBulk(args as [boolean][]);
    if (where === "waited in a group") await tq.job("Last", { perform() {} }).performAsync();
    const frozen = fleet(app, journal.source + source)();
    await journal.reaches("freeze", 1);
    const other = await app.worker(tq, { lease: "1s" });
    await drained(store);
    await other.stop();
    frozen.signal("SIGCONT");

    const next = await Quick.performAsync(false);
    await drained(store);
    expect([...elsewhere]).toEqual(expect.arrayContaining(jids.slice(started)));
    expect(journal.jids("start").slice(started)).toEqual([next]);
  },
);

test.concurrent("a process whose jobs nobody took over runs each of them once, in order", async ({
  app,
  tq,
  store,
  redis: { client },
  journal,
}) => {
  const jids = await tq.remote("Quick").performBulk(BACKLOG);
  const frozen = fleet(app, journal.source + QUICK)();
  await journal.reaches("freeze", 1);
  await eventually(() => client.zCount("tq:leases", 0, Date.now()));
  frozen.signal("SIGCONT");

  await drained(store);
  expect(journal.jids("start")).toEqual(jids);
});

test.concurrent("a process whose event loop is blocked for most of each lease still starts jobs", async ({
  app,
  tq,
  proxy,
  journal,
}) => {
  const source = `${journal.source} ${QUICK}
    tq.job("Chunks", { async perform(job) {
      for (note("chunks", job); ; await new Promise(setImmediate))
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800);
    } });`;
  await tq.push({ class: "Chunks", args: [] });
  // So that no reply comes before the next block.
  proxy.delayMs = 20;
  fleet(app, source, { redis: proxy.url })("--lease", "1");
  await journal.reaches("chunks", 1);

  const jid = await tq.push({ class: "Quick", args: [] });

  await journal.reaches("start", 1);
  expect(journal.jids("start")).toEqual([jid]);
});
