// A failover loses the old primary's last writes, while workers carry on with what they knew of them.
import { once } from "node:events";
import { Admin } from "tandemq/admin";
import { expect } from "vitest";
import { eventually, eventuallyLength, rawJob } from "../support/index.ts";
import { leavesNothing, waitsFor } from "../support/steps.ts";
import { calling, drained, snapshot, sorted, test, times } from "./support.ts";

test.concurrent("a full worker finds that it holds other jobs than Redis says, though as many", async ({
  app,
  tq,
  store,
  redis,
}) => {
  const [gate, ran, aborted] = [app.gate(), [] as string[], [] as string[]];
  tq.job("Early", { perform: ({ jid }) => (ran.push(jid), gate.opened) });
  tq.job("Late", {
    async perform({ jid, signal }) {
      if (ran.push(jid) > 4) return;
      await once(signal, "abort");
      aborted.push(jid);
    },
  });
  const jobs = Object.entries({ a: "Early", b: "Early", c: "Late", d: "Late" });
  await store.pushRaw("default", ...jobs.map(([jid, name]) => rawJob(name, { jid })));
  await app.worker(tq, { concurrency: 2 });
  await eventuallyLength(() => ran, 2);
  const rollBack = await snapshot(redis);
  gate.open();
  await eventuallyLength(() => ran, 4);

  await rollBack();

  await drained(store);
  expect([sorted(aborted).join(""), sorted(ran).join("")]).toEqual(["cd", "aabbccdd"]);
});

test.concurrent.for([2, 200])(
  "of %i jobs that end together, one whose claim was lost is in history only for its next run",
  async (count, { app, tq, store, redis }) => {
    const [first, rest, ran] = [app.gate(), app.gate(), [] as string[]];
    const Job = tq.job("Job", { perform: ({ jid }) => (ran.push(jid) === 1 ? first : rest).opened });
    const jids = await Job.performBulk(times(count + 1, () => []));
    await app.worker(tq, { concurrency: count });
    await eventuallyLength(() => ran, count);
    const rollBack = await snapshot(redis);
    first.open();
    await eventuallyLength(() => ran, count + 1);

    await rollBack();
    rest.open();

    await eventuallyLength(() => ran, count + 3);
    await drained(store);
    const listed: string[] = [];
    for await (const { jid } of new Admin(tq).history.search({ state: "succeeded" })) listed.push(jid);
    expect(sorted(listed)).toEqual(sorted(jids));
  },
);

test.concurrent("a job whose last steps were lost records no more, and replays from those that were kept", async ({
  app,
  tq,
  redis,
  store,
}) => {
  const [ran, given] = [[] as number[], [] as number[]];
  let rollBack: () => Promise<void>;
  const Flow = tq.job("Flow", {
    retry: false,
    keepResult: "1m",
    async perform(job) {
      for (const n of [1, 2, 3, 4]) {
        await job.step(`step ${n}`, async () => {
          if (ran.push(n) === 2) rollBack = await snapshot(redis);
          else if (ran.length === 3) await rollBack();
        });
        given.push(n);
      }
    },
  });
  const jid = await Flow.performAsync();
  await app.worker(tq);

  await Flow.result(jid);
  expect({ ran, given }).toEqual({ ran: [1, 2, 3, 2, 3, 4], given: [1, 2, 1, 2, 3, 4] });
  await leavesNothing(store);
});

test.concurrent("a job gets a message that took the place in its inbox of one that was lost", async ({
  app,
  tq,
  redis,
  store,
}) => {
  const gate = app.gate();
  const Flow = tq.job("Flow", {
    retry: false,
    keepResult: "1m",
    async perform(job) {
      const [word] = await Promise.all([job.receive("word"), job.step("busy", () => gate.opened)]);
      return word;
    },
  });
  const jid = await Flow.performAsync();
  const has = (field: string) => redis.client.hExists(`tq:steps:${jid}`, field);
  await app.worker(tq);
  await eventually(() => has("1"));
  const rollBack = await snapshot(redis);
  await tq.send(jid, "other", "lost");
  // The run has read its inbox.
  await eventually(async () => !(await has("announced")));

  await rollBack();
  await tq.send(jid, "word", "kept");
  gate.open();

  expect(await Flow.result(jid, { timeout: "20s" })).toBe("kept");
  await leavesNothing(store);
});

test.concurrent("a job keeps a message that it read before its first step, if the note of that read was lost", async ({
  app,
  tq,
  redis,
  proxy,
  store,
}) => {
  const viaProxy = app.tandem({ redis: proxy.url });
  let rollBack: () => Promise<void>;
  const Flow = viaProxy.job("Flow", {
    retry: false,
    keepResult: "1m",
    async perform(job) {
      rollBack ??= await snapshot(redis);
      return job.receive("word", { timeout: "1h" });
    },
  });
  const jid = await Flow.performAsync();
  await tq.send(jid, "word", "early");
  const [read, opened] = [proxy.holdReply(calling("steps/read")), proxy.holdReply(calling("steps/open"))];
  const { identity } = await app.worker(viaProxy);
  const confirm = await read;

  await rollBack!();
  confirm();

  const goOn = await opened;
  // If the worker died now, a job that did not name its journal would get a new one, without the message.
  const [held] = await redis.client.hVals(`tq:inflight:${identity}`);
  expect(JSON.parse(held!).tq.steps).toBe(await redis.client.hGet(`tq:steps:${jid}`, "id"));
  goOn();
  expect(await tq.result(jid, { timeout: "20s" })).toBe("early");
  await leavesNothing(store);
});

test.concurrent("a job is not left suspended for a child that was lost", async ({
  app,
  tq,
  redis,
  proxy,
  store,
}) => {
  const viaProxy = app.tandem({ redis: proxy.url });
  let rollBack: () => Promise<void>;
  const Child = viaProxy.job("Child", { queue: "children", perform: () => "done" });
  const Flow = viaProxy.job("Flow", {
    retry: false,
    keepResult: "1m",
    async perform(job) {
      await job.step("first", () => 1);
      await job.step("second", async () => void (rollBack ??= await snapshot(redis)));
      return job.call("child", Child.with());
    },
  });
  const jid = await Flow.performAsync();
  const struck = proxy.holdCommand(calling("steps/suspend"));
  await app.worker(viaProxy, { queues: ["default"] });
  const deliver = await struck;

  await rollBack!();
  await deliver();

  await waitsFor(tq, jid, "child");
  await app.worker(viaProxy, { queues: ["children"] });
  expect(await tq.result(jid, { timeout: "20s" })).toBe("done");
  await leavesNothing(store);
});

test.concurrent("a child is enqueued again if only its enqueue was lost", async ({
  app,
  tq,
  redis,
  proxy,
  store,
}) => {
  const viaProxy = app.tandem({ redis: proxy.url });
  const Child = viaProxy.job("Child", { queue: "children", perform: () => "done" });
  const Flow = viaProxy.job("Flow", {
    retry: false,
    keepResult: "1m",
    perform: (job) => job.call("child", Child.with()),
  });
  const jid = await Flow.performAsync();
  const [noted, enqueued] = [
    proxy.holdReply(/isEnqueued\\?":false/),
    proxy.holdReply(calling("steps/may-enqueue")),
  ];
  await app.worker(viaProxy, { queues: ["default"] });
  const goOn = await noted;
  const rollBack = await snapshot(redis);
  goOn();
  const confirm = await enqueued;

  await rollBack();
  confirm();

  await app.worker(viaProxy, { queues: ["children"] });
  expect(await tq.result(jid, { timeout: "20s" })).toBe("done");
  await leavesNothing(store);
});

test.concurrent("a job whose journal has gone to another of its jid does not take that for a failover", async ({
  app,
  tq,
  redis: { client },
}) => {
  let runs = 0;
  const Flow = tq.job("Flow", {
    async perform(job) {
      runs++;
      await job.step("first", () => 1);
      if (runs === 1) await client.hSet(`tq:steps:${job.jid}`, "id", "another");
      await job.receive("word");
    },
  });
  await Flow.performAsync();
  await app.worker(tq);

  await eventually(() => client.zCount("tq:suspended", Date.now() / 1000 + 3600, "+inf"));
  expect(runs).toBe(1);
});

test.concurrent("an idle worker's serial number lasts as long as its lease", async ({
  app,
  tq,
  redis: { client },
}) => {
  tq.job("Job", { perform() {} });
  const { identity } = await app.worker(tq, { lease: "2s", pollInterval: "1h" });
  const key = `tq:exchange:${identity}`;

  await eventually(async () => {
    const [serial, isShortened] = await Promise.all([client.get(key), client.expire(key, 600)]);
    await eventually(async () => (await client.ttl(key)) > 600);
    // An exchange would have renewed it too.
    return isShortened && (await client.get(key)) === serial;
  });
});
