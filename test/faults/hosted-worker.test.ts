// A worker on a host that limits requests and connections, bills each command, or is at the end of a slow link.
import { describe, expect } from "vitest";
import { eventually, eventuallyLength, eventuallyPasses, rawJob } from "../support/index.ts";
import { drained, logged, OUTAGE, sorted, test, times } from "./support.ts";

const QUEUES = times(16, (index) => `q${index}`);

describe("jobs that are due together all run, once,", () => {
  test.for([
    { count: 100, bytes: 350_000, isLimited: false },
    { count: 1500, bytes: 10, isLimited: true },
    { count: 100, bytes: 60_000, isLimited: true },
    { count: 3, bytes: 8_300_000, isLimited: true },
  ])(
    "$count of $bytes bytes, within hosts' limits: $isLimited",
    async ({ count, bytes, isLimited }, { app, store, proxy }) => {
      if (isLimited) proxy.limitLikeHosts();
      const tq = app.tandem({ redis: proxy.url, logLevel: "warn" });
      const runs: string[] = [];
      tq.job("Job", { perform: (job, text: string) => runs.push(`${job.jid} ${text.length}`) });
      const args = ["x".repeat(bytes)];
      for (let at = 0; at < count; at++)
        await store.addRaw(
          at % 3 ? "schedule" : "retry",
          at,
          rawJob("Job", { jid: `${at}`, args, queue: `q${at % 2}` }),
        );
      await app.worker(tq, { queues: ["q0", "q1"] });
      await drained(store);

      expect(sorted(runs)).toEqual(sorted(times(count, (at) => `${at} ${bytes}`)));
      expect([proxy.oversized, app.logs]).toEqual([0, []]);
    },
  );
});

test("a large job keeps its bytes through promotion", async ({ app, tq, store }) => {
  const args = JSON.stringify(times(30_000, (at) => `é${at}`));
  const text = (stamp: number | undefined) =>
    `{"enqueued_at":${stamp},"class":"Job","args":${args},"queue":"other","n":1.0}`;
  await store.addRaw("retry", 1, text(5));
  await app.worker(tq, { queues: ["default"] });

  const [job] = await eventuallyLength(() => store.queue("other"), 1);
  expect(job!.raw).toBe(text(job!.payload.enqueued_at));
  expect(job!.payload.enqueued_at).toBeGreaterThan(5);
});

test("thousands of failures, and a dead worker's large jobs, stay within hosts' limits", async ({
  app,
  store,
  redis,
  proxy,
}) => {
  proxy.limitLikeHosts();
  const tq = app.tandem({ redis: proxy.url, logLevel: "error" });
  const gate = app.gate();
  let started = 0;
  tq.job("Large", { perform() {} });
  tq.job("Fail", { perform: () => (started++, gate.opened.then(() => Promise.reject(new Error("no")))) });
  for (const id of [1, 2, 3, 4])
    await redis.client.hSet(
      "tq:inflight:gone",
      `${id}:default`,
      rawJob("Large", { args: ["x".repeat(3e6)] }),
    );
  await redis.client.zAdd("tq:leases", { score: 0, value: "gone" });
  await store.pushRaw("default", ...times(1500, () => rawJob("Fail")));
  const worker = await app.worker(tq, { concurrency: 2000 });
  await eventually(() => started === 1500);
  // The heartbeat names every running job.
  await redis.client.publish("tq:hints", `signal ${worker.identity}`);
  await eventually(async () => (await redis.client.hLen(`${worker.identity}:work`)) >= 1500);
  gate.open();

  await eventually(async () => (await redis.client.zCard("retry")) === 1500);
  await eventually(async () => !(await store.keys()).some((key) => /inflight|queue:/.test(key)));
  expect([proxy.oversized, app.logs]).toEqual([0, []]);
});

test("a worker goes smaller until it fits a host whose limits it does not know", async ({
  app,
  store,
  proxy,
}) => {
  proxy.maxRequestBytes = 1_000_000;
  proxy.maxArguments = 1000;
  const tq = app.tandem({ redis: proxy.url, logLevel: "warn" });
  const runs = new Set<string>();
  tq.job("Job", { perform: (job) => runs.add(job.jid) });
  for (let at = 0; at < 600; at++)
    await store.addRaw("schedule", at, rawJob("Job", { args: ["x".repeat(5000)] }));
  await app.worker(tq);
  await drained(store);

  expect(runs.size).toBe(600);
  expect(proxy.oversized).toBeGreaterThan(0);
});

test("a result that the host refuses at any size holds up no other job", async ({ app, store, proxy }) => {
  proxy.maxRequestBytes = 5_000_000;
  const tq = app.tandem({ redis: proxy.url });
  await tq.job("Large", { keepResult: "1m", perform: () => "x".repeat(6e6) }).performAsync();
  const Small = tq.job("Small", { keepResult: "1m", perform: () => "small" });
  await app.worker(tq);
  await eventually(() => proxy.oversized > 0);

  expect(await tq.result(await Small.performAsync())).toBe("small");
  proxy.maxRequestBytes = Infinity;
  await drained(store);
});

test("large results that end together get through a slow link", async ({ app, tq: client, store, proxy }) => {
  proxy.bytesPerSecond = 12_500_000;
  const tq = app.tandem({ redis: proxy.url });
  const gate = app.gate();
  tq.job("Large", { keepResult: "1m", perform: () => gate.opened.then(() => "x".repeat(7 << 20)) });
  const jids = await client.remote("Large", { keepResult: "1m" }).performBulk(times(10, () => []));
  await app.worker(tq);
  await eventuallyLength(() => logged(app, "start"), 10);
  gate.open();
  await drained(store);

  expect(await client.result(jids[9]!)).toHaveLength(7 << 20);
  expect(logged(app, OUTAGE)).toEqual([]);
});

test("a worker of 16 queues has at most 8 connections, and is told of a job on any", async ({
  app,
  tq: client,
  proxy,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const Job = tq.job("Job", { keepResult: "1m", perform: (job) => job.queue });
  // No poll comes to the rescue.
  await app.worker(tq, { queues: QUEUES, pollInterval: "1h" });

  for (const queue of QUEUES) {
    expect(await tq.result(await Job.set({ queue }).performAsync())).toBe(queue);
    const plain = await client.remote(queue, { queue, retry: 0 }).performAsync();
    await eventually(() => logged(app, "Moved to the dead set").some(({ jid }) => jid === plain));
  }
  // Not those accepted: on a busy machine, a connection whose check is slow is replaced.
  await eventuallyPasses(() => expect(proxy.open).toBeLessThanOrEqual(8));
});

test("word of a job is not forgotten for a reply that it has overtaken", async ({
  app,
  tq: client,
  proxy,
  redis,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  let isHeard = false;
  tq.use({
    name: "listener",
    setup: () => ({
      serve({ partitions }) {
        partitions[0]!.notifications.on("ping", () => (isHeard = true));
        return {};
      },
    }),
  });
  tq.job("Job", { perform() {} });
  await app.worker(tq, { queues: QUEUES, pollInterval: "1h" });
  const push = (queue: string, word: string) => client.push({ class: "Job", queue, args: [word] });
  await push("q13", "warm-up");
  await eventuallyLength(() => logged(app, "done"), 1);

  const held = proxy.holdReply(
    (command, reply) => command.includes("lifecycle/exchange") && reply.includes("earlier"),
  );
  await push("q14", "earlier");
  const release = await held;
  await push("q15", "later");
  // Notifications come in order.
  await redis.client.publish("tq:hints", "ping");
  await eventually(() => isHeard);
  release();

  expect(await eventuallyLength(() => logged(app, "done"), 3)).toHaveLength(3);
});

test("the poll finds a job that Ruby pushes to a queue without a connection", async ({ app, tq, store }) => {
  tq.job("Job", { perform() {} });
  await app.worker(tq, { queues: QUEUES });

  for (const queue of ["q14", "q15"]) {
    await store.pushRaw(queue, rawJob("Job", { queue }));
    await drained(store);
  }
  expect(logged(app, "done")).toHaveLength(2);
});

test.for([
  { pollInterval: undefined, seconds: 20, most: 1.5 },
  { pollInterval: "15s" as const, seconds: 30, most: 0.2 },
])(
  "an idle worker with pollInterval $pollInterval sends at most $most commands a second",
  async ({ pollInterval, seconds, most }, { app, proxy }) => {
    const tq = app.tandem({ redis: proxy.url });
    tq.cron("yearly", "0 0 1 1 *", tq.job("Job", { perform() {} }).with());
    await app.worker(tq, { queues: QUEUES, pollInterval });
    let [before, since] = [-1, 0];
    // Its start is over when it has been silent for a moment.
    await eventually(() => {
      if (proxy.commands !== before) [before, since] = [proxy.commands, performance.now()];
      return performance.now() - since > 400;
    });

    await eventually(() => performance.now() - since > seconds * 1000);

    expect((1000 * (proxy.commands - before)) / (performance.now() - since)).toBeLessThan(most);
  },
);

test("a worker that polls seldom still recovers a dead worker's job as its lease ends", async ({
  app,
  tq,
  store,
}) => {
  tq.job("Job", { perform() {} });
  const victim = await app.work(`tq.job("Job", { perform: aborted });`, [
    "--lease",
    "2",
    "--poll-interval",
    "3600",
  ]);
  await store.pushRaw("default", rawJob("Job"));
  await victim.waitForLog("start");
  await app.worker(tq, { lease: "2s", pollInterval: "1h" });
  await victim.kill();

  await drained(store);
  expect(logged(app, "done")).toHaveLength(1);
});

test("a role and a lease that were taken while Redis's clock was a day ahead do not last the day", async ({
  app,
  tq,
  store,
  redis: { client },
}) => {
  tq.job("Job", { perform() {} });
  await client.set("tq:poller", "gone", { PX: 86_400_000 });
  await client.zAdd("tq:leases", { score: Date.now() + 86_400_000, value: "gone" });
  await client.hSet("tq:inflight:gone", "1:default", rawJob("Job"));
  await store.addRaw("schedule", 1, rawJob("Job"));
  await app.worker(tq, { lease: "1s" });

  await drained(store);
  expect(logged(app, "done")).toHaveLength(2);
});
