import { Admin } from "tandemq/admin";
import { luaFunction } from "tandemq/plugin";
import { expect } from "vitest";
import { eventuallyLength } from "../support/index.ts";
import { drained, logged, OUTAGE, sorted, test, times } from "./support.ts";

const hasSeveralParts = (command: string) => command.split('["lifecycle/moves",').length > 2;
const numbered = (count: number) => times(count, (n): [number] => [n]);

test.for([
  ["loseReply", "plain"],
  ["loseCommand", "plain"],
  ["loseReply", "unique and kept"],
  ["loseCommand", "unique and kept"],
] as const)(
  "after %s of an exchange in several parts, %s jobs end once each",
  async ([fault, kind], { app, store, proxy, tq: client }) => {
    const options = kind === "plain" ? {} : ({ unique: { for: "1h" }, keepResult: "1h" } as const);
    const tq = app.tandem({ redis: proxy.url });
    const ran: string[] = [];
    tq.job("Job", { ...options, perform: (job, n: number) => (ran.push(job.jid), -n - 1) });
    const jids = await client.remote<[number]>("Job", options).performBulk(numbered(8000));
    // On a slower link a worker holds more jobs.
    proxy.delayMs = 10;
    const struck = proxy[fault](hasSeveralParts);

    await app.worker(tq);
    await struck;
    await drained(store);

    expect(sorted(ran)).toEqual(sorted(jids));
    const recorded: string[] = [];
    for await (const { jid } of new Admin(client).history) recorded.push(jid);
    expect(sorted(recorded)).toEqual(sorted(jids));
    expect((await store.keys()).filter((key) => key.includes("unique"))).toEqual([]);
    if (kind !== "plain")
      expect(await Promise.all(jids.map((jid) => client.result(jid)))).toEqual(jids.map((_, n) => -n - 1));
  },
);

test("each of many effects in one request gets its own inputs", async ({ app, tq, store, redis }) => {
  const note = luaFunction<"KEY" | "jid" | "value">(
    "test/note",
    `return function(KEY, jid, value) redis.call("HSET", KEY, jid, cjson.encode({ value })) end`,
  );
  // Some repeat the one before, and the long ones travel outside the JSON.
  const values = [
    "a",
    "a",
    false,
    1,
    1,
    NaN,
    "x".repeat(300),
    "x".repeat(300),
    "y".repeat(300),
    [1],
    [1],
    "a",
  ];
  const inputsOf = (n: number) => ({ KEY: `notes:${(n >> 2) % 2}`, value: values[n % values.length] });
  tq.use({
    name: "notes",
    setup: () => ({
      onTransition: ({ job, to }) =>
        to === "succeeded" ? [note({ jid: job.jid, ...inputsOf(job.args[0] as number) })] : undefined,
    }),
  });
  const Job = tq.job("Job", { keepResult: "1m", perform: (_job, _n: number) => {} });
  const jids = await Job.performBulk(numbered(500));

  await app.worker(tq);
  await drained(store);

  const notes = jids.map((jid, n) => redis.client.hGet(inputsOf(n).KEY, jid!));
  expect(await Promise.all(notes)).toEqual(jids.map((_, n) => JSON.stringify([inputsOf(n).value || false])));
});

test("jobs that fail in turn with one delay are retried in that order", async ({ app, tq, store }) => {
  const failed: string[] = [];
  const Job = tq.job("Job", {
    retryIn: () => "1h",
    perform(job, _n: number) {
      failed.push(job.jid);
      throw new Error("no");
    },
  });
  await Job.performBulk(numbered(2000));

  await app.worker(tq);
  const retries = await eventuallyLength(() => store.sortedSet("retry"), 2000);

  expect(retries.map(({ payload }) => payload.jid)).toEqual(failed);
});

test("no success is lost while a plugin throws as it is shown them", async ({ app, tq, store }) => {
  let isBroken = true;
  tq.use({
    name: "broken",
    setup: () => ({
      onTransitions({ succeeded }) {
        if (isBroken && succeeded.length > 60) throw new Error("Broken");
        return undefined;
      },
    }),
  });
  const ran: string[] = [];
  const Job = tq.job("Job", { perform: (job, _n: number) => void ran.push(job.jid) });
  const jids = await Job.performBulk(numbered(5000));

  await app.worker(tq, { concurrency: 100 });
  await eventuallyLength(() => logged(app, OUTAGE), 1);
  isBroken = false;
  await drained(store);

  expect(sorted(ran)).toEqual(sorted(jids));
});
