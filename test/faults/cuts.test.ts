import { describe, expect } from "vitest";
import { eventually, eventuallyLength, rawJob } from "../support/index.ts";
import type { FaultProxy, Match } from "../support/proxy.ts";
import {
  calling,
  CLAIM_ON_WAKE,
  drained,
  leftovers,
  logged,
  moving,
  refusal,
  RENEWAL,
  sorted,
  test,
  times,
} from "./support.ts";

/** Each gives, once it has struck, what is left to do after the worker has carried on. */
const FAULTS = {
  "its reply is lost": (proxy: FaultProxy, match: Match) => proxy.loseReply(match),
  "it is lost": (proxy: FaultProxy, match: Match) => proxy.loseCommand(match),
  "it arrives late": (proxy: FaultProxy, match: Match) => proxy.holdCommand(match),
};

const OPERATIONS: Record<string, RegExp> = {
  "a claim": calling("lifecycle/exchange", `.*"wanted":[1-9]`),
  "a success": calling("lifecycle/moves", `.*"fields":\\["\\d+:default"`),
  "a move to retry": moving("running", "retrying", `.*"class":"Flaky"`),
  "a move to dead": moving("running", "dead", `.*"class":"Doomed"`),
  "a read of due jobs": calling("fetching/poll"),
  "a promotion": moving("(scheduled|retrying)", "enqueued"),
  "a heartbeat": calling("scripts/run-commands", `.*"RPOP"`),
  "a renewal": RENEWAL,
  "a wait": /^BLMOVE/,
  "a claim on waking": CLAIM_ON_WAKE,
  "a read of a dead worker's jobs": calling("fetching/read-in-flight", `"tq:inflight:gone"`),
  "a recovery": calling("recovery/unless-alive"),
  "the end of a dead worker's lease": calling("fleet/end-lease", `.*"gone","expired"`),
};

describe.each(Object.entries(FAULTS))("nothing is lost, stranded or run twice when %s:", (_, strike) => {
  test.for(Object.keys(OPERATIONS))("%s", async (operation, { app, store, redis, proxy }) => {
    const tq = app.tandem({ redis: proxy.url });
    const runs: string[] = [];
    const deaths: string[] = [];
    const fail = () => Promise.reject(new Error("no"));
    tq.on("death", ({ jid }) => deaths.push(jid));
    tq.serverMiddleware.add((job, next) => (runs.push(job.jid), next()));
    tq.job("Plain", { perform() {} });
    tq.job("Flaky", { retryIn: () => "1ms", perform: (job) => job.payload.retry_count ?? fail() });
    tq.job("Doomed", { perform: fail });

    // A dead worker held one ordinary job, and one that has now crashed once too often.
    const poison = rawJob("Plain", { jid: "poison", tq: { crashes: 4 } });
    await redis.client.hSet("tq:inflight:gone", { "1:default": rawJob("Plain", { jid: "orphan" }) });
    await redis.client.hSet("tq:inflight:gone", { "2:default": poison });
    await redis.client.set("tq:suspect:gone", "2:default");
    await redis.client.zAdd("tq:leases", { score: 0, value: "gone" });

    let hasStruck = false;
    const struck = strike(proxy, OPERATIONS[operation]!).finally(() => (hasStruck = true));
    const worker = await app.worker(tq, { lease: "5s" });
    const expected = { runs: ["orphan"], deaths: ["poison"] };
    const round = async () => {
      const jids = times(4, (kind) => `${expected.runs.length}-${kind}`);
      const [plain, flaky, doomed, due] = jids;
      await store.addRaw("schedule", 1, rawJob("Plain", { jid: due }));
      await store.pushRaw("default", rawJob("Plain", { jid: plain }), rawJob("Flaky", { jid: flaky }));
      await store.pushRaw("default", rawJob("Doomed", { jid: doomed, retry: 0 }));
      expected.runs.push(...jids, flaky!);
      expected.deaths.push(doomed!);
      await eventually(() => runs.length >= expected.runs.length);
    };
    await eventually(() => round().then(() => hasStruck));
    await round();
    await (
      await struck
    )?.();
    await round();
    await eventually(async () => !(await store.keys()).some((key) => /inflight|gone/.test(key)));
    await worker.stop();

    expect(sorted(runs)).toEqual(sorted(expected.runs));
    expect(sorted(deaths)).toEqual(sorted(expected.deaths));
    const dead = await store.sortedSet("dead");
    expect(sorted(dead.map(({ payload }) => payload.jid))).toEqual(sorted(expected.deaths));
    expect(await leftovers(store)).toEqual(["dead"]);
  });
});

test("jobs taken by a claim that arrives late are given back and run once", async ({
  app,
  store,
  proxy,
  redis,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const runs: string[] = [];
  tq.job("Plain", { perform: (job) => runs.push(job.jid) });
  const worker = await app.worker(tq, { queues: ["default", "other"] });
  await store.pushRaw("default", rawJob("Plain", { jid: "first" }));
  await drained(store);
  // While another queue has a job, a worker that wakes sends its claim afterwards.
  await redis.client.sAdd("paused", "other");
  await store.pushRaw("other", rawJob("Plain", { jid: "paused" }));
  const holding = proxy
    .holdCommand(calling("lifecycle/exchange", `.*"queue:other"`))
    .finally(() => worker.quiet());
  await store.pushRaw("default", rawJob("Plain", { jid: "second" }));
  const deliver = await holding;
  await eventuallyLength(() => logged(app, "Redis is back"), 1);

  await deliver();

  await eventuallyLength(() => store.queue("default"), 1);
  expect(await store.keys()).not.toContainEqual(expect.stringContaining("inflight"));
  expect(runs).toEqual(["first"]);
});

test("an exchange that arrives after its worker has gone leaves nothing behind", async ({
  app,
  store,
  proxy,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const Plain = tq.job("Plain", { perform() {} });
  const worker = await app.worker(tq, { lease: "1s" });
  const holding = proxy.holdCommand(OPERATIONS["a success"]!);
  await Plain.performAsync();
  const deliver = await holding;
  await drained(store);
  await worker.stop();
  const ownKeys = async () => (await store.keys()).filter((key) => key.includes(worker.identity));
  expect(await ownKeys()).toEqual([]);

  await deliver();

  expect(await ownKeys()).toHaveLength(1);
  await app.worker(tq, { lease: "1s" });
  await eventuallyLength(ownKeys, 0);
});

test("a job put back at shutdown is in its queue once, though the reply is lost", async ({
  app,
  store,
  proxy,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const started = app.gate();
  const Wait = tq.job("Wait", {
    perform: ({ signal }) => new Promise((_, reject) => (started.open(), (signal.onabort = reject))),
  });
  const jid = await Wait.performAsync();
  const worker = await app.worker(tq, { shutdownTimeout: "1ms" });
  await started.opened;

  await Promise.all([proxy.loseReply(moving("running", "enqueued")), worker.stop()]);

  expect((await store.queue("default")).map(({ payload }) => payload.jid)).toEqual([jid]);
});

test.for([
  { fault: "its reply is lost", stored: 1 },
  { fault: "it is lost", stored: 0 },
] as const)(
  "a bare push is never sent again, and says that it may be stored, when $fault",
  async ({ fault, stored }, { app, store, proxy }) => {
    const Job = app.tandem({ redis: proxy.url }).remote("Job");
    void FAULTS[fault](proxy, /^LPUSH/);

    const { error } = await refusal(Job.performAsync());
    await Job.performAsync();

    expect(error).toMatchObject({ name: "EnqueueError", mayBeStored: true });
    expect(await store.queue("default")).toHaveLength(stored + 1);
  },
);

test("a worker keeps its jobs, and says what is wrong, while only its lease thread is cut off", async ({
  app,
  tq: rival,
  store,
  proxy,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const gate = app.gate();
  let runs = 0;
  for (const each of [tq, rival]) each.job("Hold", { perform: () => (runs++, gate.opened) });
  await app.worker(tq, { lease: "2s" });
  await store.pushRaw("default", rawJob("Hold"));
  await eventually(() => runs === 1);
  await app.worker(rival, { lease: "2s" });

  const heal = proxy.silenceSenders(RENEWAL);
  const [outage] = await eventuallyLength(() => logged(app, /unavailable/), 1);
  heal();

  expect(outage!.reason).toMatch(/lease/);
  expect(runs).toBe(1);
});

test("a worker that was cut off past its lease announces no death of a job that it no longer owns", async ({
  app,
  tq: rival,
  store,
  proxy,
}) => {
  const tq = app.tandem({ redis: proxy.url });
  const [started, failing] = [app.gate(), app.gate()];
  const events: string[] = [];
  tq.on("death", () => events.push("death"));
  tq.on("error", () => events.push("error"));
  tq.job("Job", {
    perform: () => (started.open(), failing.opened.then(() => Promise.reject(new Error("no")))),
  });
  await store.pushRaw("default", rawJob("Job", { retry: 0 }));
  await app.worker(tq, { lease: "1s" });
  await started.opened;

  proxy.newConnections = "refuse";
  proxy.cut();
  await eventuallyLength(() => logged(app, /unavailable/), 1);
  failing.open();
  rival.job("Job", { perform() {} });
  await app.worker(rival, { lease: "4s" });
  await drained(store);
  await eventually(() => proxy.accepted > 150);
  proxy.newConnections = "pass";

  expect(await eventually(() => events.length > 0 && events)).toEqual(["error"]);
});
