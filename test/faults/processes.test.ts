import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, vi } from "vitest";
import { eventually, eventuallyLength, eventuallyPasses } from "../support/index.ts";
import { drained, fleet, HEARTBEAT_KEY, leftovers, NAP, RENEWAL, sorted, test, times } from "./support.ts";

// These start several processes one after another.
vi.setConfig({ testTimeout: 180_000 });

test("workers killed at any point of their lives lose no job, and only what they held runs twice", async ({
  app,
  tq,
  store,
  redis,
  journal,
}) => {
  const work = fleet(app, journal.source + NAP, { logLevel: "info" });
  const jids = await tq.remote("Nap").performBulk(times(200, () => [100]));
  const killed = new Set<number>();
  for (const moment of ["spawned", "ready", "start", "done", "shutting down", "done"]) {
    const worker = work("-c", "5");
    if (moment === "shutting down") await worker.waitForLog("start").then(() => worker.signal("SIGTERM"));
    await (moment === "spawned" ? sleep(100) : worker.waitForLog(moment));
    await worker.kill();
    killed.add(worker.pid);
  }
  const survivor = work("-c", "50");
  await drained(store);

  expect(sorted([...new Set(journal.jids("end"))])).toEqual(sorted(jids));
  const repeated = journal
    .entries("start")
    .filter(({ jid }, at, starts) => starts.findLastIndex((other) => other.jid === jid) > at);
  expect(repeated.length).toBeGreaterThan(0);
  expect(repeated.filter(({ pid }) => !killed.has(pid))).toEqual([]);
  for (const pid of killed) expect(repeated.filter((run) => run.pid === pid).length).toBeLessThanOrEqual(5);
  await eventually(async () => (await redis.client.zCard("tq:leases")) === 1);
  await survivor.kill("SIGTERM");
  expect((await leftovers(store)).filter((key) => !HEARTBEAT_KEY.test(key))).toEqual([]);
});

test("a worker that starts takes those whose heartbeat has expired off the list", async ({
  app,
  tq,
  redis: { client },
}) => {
  await client.sAdd("processes", ["gone", "alive"]);
  await client.hSet("alive", "info", "{}");
  tq.job("Job", { perform() {} });
  const { identity } = await app.worker(tq);

  await eventuallyPasses(async () =>
    expect(sorted(await client.sMembers("processes"))).toEqual(sorted(["alive", identity])),
  );
});

test("a worker killed before its lease was ever renewed strands no job", async ({
  app,
  tq,
  store,
  proxy,
  journal,
}) => {
  proxy.silenceSenders(RENEWAL);
  const jid = await tq.remote("Die").performAsync();
  const die = `tq.job("Die", { perform: () => process.kill(process.pid, "SIGKILL") });`;
  await fleet(app, die, { redis: proxy.url })().exited;

  fleet(app, `${journal.source} tq.job("Die", { perform: (job) => note("end", job) });`)();
  await drained(store);
  expect(journal.jids("end")).toEqual([jid]);
});

test("workers stopped and started under load run every job exactly once", async ({
  app,
  tq,
  store,
  journal,
}) => {
  const quick = `tq.job("Quick", { perform: (job) => note("start", job) });`;
  const work = fleet(app, journal.source + NAP + quick, { logLevel: "warn" });
  const [Nap, Quick] = [tq.remote("Nap"), tq.remote("Quick")];
  const jids: (string | null)[] = [];
  let worker = work("--lease", "15");
  for (let round = 0; round < 4; round++) {
    const next = work("--lease", "15");
    do {
      jids.push(...(await Quick.performBulk(times(500, () => []))), await Nap.performAsync(100));
      // Paced, or a worker that is slow to start would face a backlog too long for a test.
      await eventually(async () => (await store.queue("default")).length === 0);
    } while (!journal.entries("start").some(({ pid }) => pid === worker.pid));
    jids.push(...(await Quick.performBulk(times(3000, () => []))));
    expect(await worker.kill("SIGTERM")).toEqual({ code: 0, signal: null });
    worker = next;
  }
  await drained(store);

  expect(sorted(journal.jids("start"))).toEqual(sorted(jids));
});

test("a job that blocks the event loop for many leases runs once", async ({ app, tq, store, journal }) => {
  const work = fleet(
    app,
    `${journal.source} tq.job("Block", { perform(job) {
      note("start", job);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
    } });`,
  );
  await Promise.all(times(2, () => work("--lease", "1.5").waitForLog("ready")));
  const jid = await tq.remote("Block").performAsync();
  await drained(store);

  expect(journal.jids("start")).toEqual([jid]);
});

test("a job that kills its process every time ends in dead alone, and those beside it spend no retry", async ({
  app,
  tq,
  store,
  journal,
}) => {
  const work = fleet(
    app,
    `${journal.source}
    tq.on("death", (payload) => note("death", payload));
    tq.job("Poison", { perform: (job) => (note("crash", job), process.kill(process.pid, "SIGKILL")) });
    tq.job("Bystander", { async perform(job) {
      await sleep(10);
      note(job.payload.retry_count === undefined ? "end" : "retried", job);
    } });`,
  );
  const Bystander = tq.remote("Bystander");
  const before = await Bystander.performBulk(times(25, () => []));
  const poison = await tq.push({ class: "Poison", args: [], retry: false });
  const after = await Bystander.performBulk(times(25, () => []));

  for (let crashes = 0; crashes < 5; crashes++) await work("-c", "51", "--lease", "0.5").exited;
  work("--lease", "1");

  const [dead] = await eventuallyLength(() => store.sortedSet("dead"), 1);
  await eventually(() => new Set(journal.jids("end")).size === 50);
  expect(dead!.payload).toMatchObject({ jid: poison, error_class: "JobCrashedError" });
  expect(dead!.payload.error_message).toMatch(/died 5 times/);
  expect(sorted([...new Set(journal.jids("end"))])).toEqual(sorted([...before, ...after]));
  expect(await eventuallyLength(() => journal.jids("death"), 1)).toEqual([poison]);
  expect(await store.sortedSet("dead")).toHaveLength(1);
});

test("clocks that differ by minutes get no lease misjudged", async ({ app, tq, store, sandbox, journal }) => {
  const work = (minutes: number) => {
    // Moves the clock of the process and of each thread that it starts.
    const skew = sandbox.write(
      `skew${minutes}.cjs`,
      `const Real = Date, now = () => Real.now() + ${minutes} * 60000;
      globalThis.Date = class extends Real { static now = now; constructor(...at) { super(...(at.length ? at : [now()])); } };
      const threads = require("node:worker_threads");
      threads.Worker = class extends threads.Worker {
        constructor(file, options) { super(file, { ...options, execArgv: ["--require", __filename] }); }
      };
      require("node:module").syncBuiltinESMExports();`,
    );
    const hold = `tq.job("Hold", { perform: (job) => (note("start", job), until("released")) });`;
    const flags = ["-r", app.module(journal.source + hold), "--lease", "2", "-c", "1"];
    return app.cli(["work", ...flags], { env: { NODE_OPTIONS: `--require ${skew}` } });
  };
  const [slow, fast, doomed] = [work(-10), work(10), work(20)];
  const jids = await tq.remote("Hold").performBulk([[], [], []]);
  await journal.reaches("start", 3);
  const orphan = journal.entries("start").find(({ pid }) => pid === doomed.pid)!.jid;
  await doomed.kill();

  const [recovered] = await eventuallyLength(() => store.queue("default"), 1);
  expect(recovered!.payload.jid).toBe(orphan);
  appendFileSync(journal.path, "released\n");
  await drained(store);
  expect(sorted(journal.jids("start"))).toEqual(sorted([...jids, orphan]));
  expect(slow.logged({ msg: /no longer lists/ }).concat(fast.logged({ msg: /no longer lists/ }))).toEqual([]);
});
