import { expect } from "vitest";
import { eventually, eventuallyLength } from "../support/index.ts";
import { leavesNothing, waitsFor } from "../support/steps.ts";
import { calling, moving, test } from "./support.ts";

const STAGES = {
  "recording the first step": calling("steps/put"),
  "recording a later one": calling("steps/put-all"),
  "enqueuing a child": calling("steps/may-enqueue"),
  "suspending a job": calling("steps/suspend"),
  "reporting a child's result": calling("steps/deliver"),
  "resuming a job": moving("waiting", "enqueued"),
  "reading a journal": calling("steps/read"),
  "ending a job": calling("steps/close"),
};

const cases = (["loseReply", "loseCommand"] as const).flatMap((fault) =>
  Object.keys(STAGES).map((stage) => [fault, stage as keyof typeof STAGES] as const),
);

test.concurrent.for(cases)(
  "%s in %s repeats no step and doubles no child",
  async ([fault, stage], { app, proxy, store }) => {
    const tq = app.tandem({ redis: proxy.url });
    const ran: string[] = [];
    const Child = tq.job("Child", { queue: "children", perform: () => ran.push("child") });
    const Flow = tq.job("Flow", {
      retry: false,
      keepResult: "1m",
      async perform(job) {
        await job.step("before", () => ran.push("before"));
        const value = await job.call("child", Child.with());
        await job.step("after", () => ran.push("after"));
        return value;
      },
    });
    const observer = app.tandem();
    const jid = await Flow.set({ tandem: observer }).performAsync();
    const struck = proxy[fault](STAGES[stage]);
    await app.worker(tq, { queues: ["default", "children"], concurrency: 1 });
    await struck;

    expect([await observer.result(jid), ran]).toEqual([2, ["before", "child", "after"]]);
    await leavesNothing(store);
  },
);

test.concurrent.for(["loseReply", "holdCommand"] as const)(
  "a worker that is killed as it enqueues a child (%s) leaves exactly one",
  async (fault, { app, tq, proxy, store }) => {
    const source = `const Child = tq.job("Child", { queue: "children", perform() {} });
      tq.job("Flow", { perform: (job) => job.call("child", Child.with()) });`;
    const jid = await tq.push({ class: "Flow", args: [] });
    const struck = proxy[fault](STAGES["enqueuing a child"]);
    const first = app.cli([
      "work",
      "-r",
      app.module(source, { redis: proxy.url }),
      "-q",
      "default",
      "--lease",
      "2",
    ]);
    const deliver = await struck;
    await first.kill();
    await app.work(source, ["-q", "default"]);
    const { child } = await waitsFor(tq, jid, "child");
    // The dead worker's enqueue arrives only now.
    await deliver?.();

    expect((await store.queue("children")).map(({ payload }) => payload.jid)).toEqual([child]);
  },
);

test("a message whose sender is cut off before it resumes the job still resumes it", async ({
  app,
  tq,
  proxy,
}) => {
  const Flow = tq.job("Flow", { keepResult: "1m", perform: (job) => job.receive("go") });
  const jid = await Flow.performAsync();
  await app.worker(tq);
  await waitsFor(tq, jid, "go");
  const struck = proxy.holdCommand(STAGES["resuming a job"]);
  void app.tandem({ redis: proxy.url }).send(jid, "go", 1);
  await struck;

  expect(await Flow.result(jid)).toBe(1);
});

test("a worker that has lost a job records no more of its steps", async ({ app, tq, redis }) => {
  const [gate, seen] = [app.gate(), [] as string[]];
  const Flow = tq.job("Flow", {
    async perform(job) {
      await job.step("first", () => 1);
      const second = job.step("second", () => (seen.push("begun"), gate.opened));
      seen.push(await second.then(String, (error) => error.name));
    },
  });
  const jid = await Flow.performAsync();
  const { identity } = await app.worker(tq);
  await eventually(() => seen.length > 0);
  await redis.client.del(`tq:inflight:${identity}`);
  gate.open();

  expect(await eventuallyLength(() => seen, 2)).toEqual(["begun", "JobInterruptedError"]);
  expect((await redis.client.hKeys(`tq:steps:${jid}`)).toSorted()).toEqual(["1", "id", "writes"]);
});

test("a job that gets a step further between crashes is never taken for a poison job", async ({
  app,
  tq,
  store,
}) => {
  const Flow = tq.job("Flow", { perform: (job) => job.step("a", () => 1).then(() => job.receive("go")) });
  const [jid] = await Flow.performBulk([[]]);
  const [{ raw }] = (await store.queue("default")) as [Awaited<ReturnType<typeof store.queue>>[number]];
  await store.partitions[0]!.client.lSet("queue:default", 0, raw.replace(/}$/, ',"tq":{"crashes":2}}'));
  await app.worker(tq);

  const [suspended] = await eventually(async () => {
    const members = await store.partitions[0]!.client.zRange("tq:suspended", 0, -1);
    return members.length > 0 && members;
  });
  expect(JSON.parse(suspended!)).toMatchObject({ jid, tq: { steps: expect.any(String) } });
  expect(suspended).not.toContain("crashes");
});

test("a journal with a gap is read up to it", async ({ app, tq, redis }) => {
  const ran: number[] = [];
  const Flow = tq.job("Flow", {
    keepResult: "1m",
    async perform(job) {
      for (const n of [1, 2, 3, 4, 5]) await job.step(`step ${n}`, () => ran.push(n));
      return job.receive("word");
    },
  });
  const jid = await Flow.performAsync();
  await app.worker(tq);
  await waitsFor(tq, jid, "word");
  await redis.client.hDel(`tq:steps:${jid}`, "2");

  await tq.send(jid!, "word", "go");

  expect(await tq.result(jid, { timeout: "20s" })).toBe("go");
  expect(ran).toEqual([1, 2, 3, 4, 5, 2, 3, 4, 5]);
});

test("a job leaves no record of its children, although a failover lost the note of them", async ({
  app,
  tq,
  redis,
  store,
}) => {
  const Child = tq.job("Child", { perform() {} });
  const Flow = tq.job("Flow", {
    keepResult: "1m",
    async perform(job) {
      await job.call("child", Child.with());
      await job.receive("word");
    },
  });
  const jid = await Flow.performAsync();
  await app.worker(tq);
  await waitsFor(tq, jid, "word");
  expect(await redis.client.hDel(`tq:steps:${jid}`, "calls")).toBe(1);

  await tq.send(jid!, "word", "go");
  await tq.result(jid);

  expect((await store.keys()).filter((key) => key.includes("children"))).toEqual([]);
});
