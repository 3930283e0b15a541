import { randomBytes } from "node:crypto";
import { Tandem } from "tandemq";
import { Admin } from "tandemq/admin";
import { fake, inline } from "tandemq/testing";
import { describe, expect } from "vitest";
import { test } from "../support/index.ts";

/** An app whose `Note` job records its runs. It is never connected. */
function setUp(options: ConstructorParameters<typeof Tandem>[0] = {}) {
  const tq = new Tandem({ logLevel: "silent", redis: "redis://127.0.0.1:1", ...options });
  const ran: unknown[] = [];
  const Note = tq.job("Note", { queue: "notes", perform: (_job, value: any) => void ran.push(value) });
  return { tq, ran, Note };
}

describe("fake", () => {
  test("logs only warnings until it is restored, unless the app chose a level", async ({ app, sandbox }) => {
    const source = `const { fake } = await import("tandemq/testing");
      const Note = tq.job("Note", { perform(job, when) { job.log.info(when); job.log.warn("odd"); } });
      const jobs = fake(tq);
      await Note.performAsync("during");
      await jobs.drain();
      jobs.restore();
      await Note.performInline("after");`;
    const messages = async (logLevel?: "info") => {
      const program = sandbox.node([app.module(source, { logLevel })]);
      await program.succeeded();
      return program.logs.map(({ msg }) => msg);
    };

    expect(await messages()).toEqual(["odd", "after", "odd"]);
    expect(await messages("info")).toEqual(["start", "during", "odd", "done", "after", "odd"]);
  });

  test("records enqueues as they would be stored, and runs them on drain", async () => {
    const { tq, ran, Note } = setUp();
    const Charge = tq.remote<[number]>("Charge");
    const jobs = fake(tq);
    const value = { id: 2n ** 60n };

    const jid = await Note.performAsync(value);
    value.id = 0n;
    await Note.performBulk([[2], [3]]);
    await Charge.performAsync(9);

    expect(jobs.enqueued(Note)[0]).toMatchObject({
      jid,
      queue: "notes",
      args: [{ id: 2n ** 60n }],
      at: undefined,
    });
    expect(jobs.enqueued("Charge").map(({ args }) => args)).toEqual([[9]]);
    expect(ran).toEqual([]);
    expect(await jobs.drain()).toBe(3);
    expect(ran).toEqual([{ id: 2n ** 60n }, 2, 3]);
    expect(jobs.enqueued().map((job) => job.class)).toEqual(["Charge"]);
  });

  test("shows a job whose enqueue was not awaited", () => {
    const { tq, Note } = setUp();
    const jobs = fake(tq);

    void Note.performAsync(1);

    expect(jobs.enqueued()).toHaveLength(1);
  });

  test("drains one kind of job, or all with those that they enqueue", async () => {
    const { tq, ran, Note } = setUp();
    const Fan = tq.job("Fan", { perform: () => Note.performBulk([[1], [2]]) });
    const jobs = fake(tq);

    await Fan.performAsync();
    await jobs.drain(Fan);
    expect(jobs.enqueued(Note)).toHaveLength(2);
    jobs.clear();
    await Fan.performAsync();
    await jobs.drain();

    expect(ran).toEqual([1, 2]);
  });

  test("runs scheduled jobs in order as the clock moves on, each at its time", async () => {
    const { tq, ran, Note } = setUp();
    const Hourly = tq.job("Hourly", {
      async perform(): Promise<void> {
        ran.push("tick");
        await Hourly.performIn("1h");
      },
    });
    const jobs = fake(tq);
    const at = new Date(Date.now() + 150 * 60_000);
    await Note.performAt(at, "at");
    await Note.performIn("30m", "in");
    await Hourly.performIn("1h");

    expect(jobs.enqueued(Note)[1]!.at).toEqual(at);
    expect(await jobs.drain()).toBe(0);
    expect(await jobs.advance("3h")).toBe(5);
    expect(ran).toEqual(["in", "tick", "tick", "at", "tick"]);
    expect(await jobs.advance("1h", { drain: false })).toBe(0);
    expect(await jobs.drain()).toBe(1);
  });

  test("throws a job's error, and keeps its retry", async () => {
    const { tq } = setUp();
    const error = new Error("no");
    const Fail = tq.job("Fail", { perform: () => Promise.reject(error) });
    const jobs = fake(tq);
    await Fail.performAsync();

    await expect(jobs.drain()).rejects.toBe(error);
    expect(jobs.enqueued()).toMatchObject([{ at: expect.any(Date), payload: { error_message: "no" } }]);
  });

  test.for([
    [{ retry: 2 }, 3],
    [{ retryFor: "35m" }, 5],
  ] as const)("follows the retry rules %o to the dead set", async ([options, runs]) => {
    const { tq } = setUp();
    const deaths: string[] = [];
    tq.on("death", (_payload, error) => void deaths.push(error.name));
    const Hang = tq.job("Hang", {
      ...options,
      timeout: "1ms",
      retryIn: () => "10m",
      perform: () => new Promise(() => {}),
    });
    const jobs = fake(tq, { throwErrors: false });
    await Hang.performAsync();

    expect(await jobs.advance("1d")).toBe(runs);
    expect([jobs.enqueued().length, jobs.dead(Hang).length, deaths]).toEqual([0, 1, ["JobTimeoutError"]]);
  });

  test("shows encrypted arguments in the clear, and declines duplicates", async () => {
    const { tq } = setUp({ encryptionKeys: [randomBytes(32)] });
    const Pay = tq.job("Pay", { encrypt: true, unique: { for: "1h" }, perform: (_job, _card: string) => {} });
    const jobs = fake(tq);

    await Pay.performAsync("4242");
    expect(await Pay.performAsync("4242")).toBeNull();
    expect(jobs.enqueued(Pay).map(({ args }) => args)).toEqual([["4242"]]);
    await jobs.drain();
    expect(await Pay.performAsync("4242")).not.toBeNull();
  });

  test("leaves Redis alone until it is restored", async ({ tq, store }) => {
    const Job = tq.job("Job", { perform() {} });
    const first = fake(tq);
    await Job.performAsync();
    const jobs = fake(tq);
    expect(jobs.enqueued()).toEqual([]);
    await expect(first.drain()).rejects.toThrow("a newer one has taken its place");
    await Job.performBulk([[], []]);
    expect(await new Admin(tq).stats()).toMatchObject({ enqueued: 2 });

    jobs.restore();
    const jid = await Job.performAsync();

    expect(await store.queue("default")).toMatchObject([{ payload: { jid } }]);
  });
});

describe("inline", () => {
  test("runs what is due before the enqueue resolves, and keeps the rest", async () => {
    const { tq, ran, Note } = setUp();
    const Outer = tq.job("Outer", {
      async perform(_job, n: number) {
        await Note.performAsync(`inner ${n}`);
        ran.push(`outer ${n}`);
      },
    });
    const jobs = inline(tq);

    await Outer.performBulk([[1], [2]]);
    await Note.performIn("1h", "later");

    expect(ran).toEqual(["inner 1", "outer 1", "inner 2", "outer 2"]);
    await jobs.advance("1h");
    expect(ran.at(-1)).toBe("later");
  });

  test("runs each of several enqueues that are made together once", async () => {
    const { tq, ran, Note } = setUp();
    inline(tq);

    await Promise.all([1, 2, 3].map((n) => Note.performAsync(n)));

    expect(ran).toEqual([1, 2, 3]);
  });

  test("rejects the enqueue with the job's error, after its death handlers", async () => {
    const { tq, ran, Note } = setUp();
    const Fail = tq.job("Fail", { retry: 0, perform: () => Promise.reject(new Error("no")) });
    tq.on("death", () => Note.performAsync("died"));
    inline(tq);

    await expect(Fail.performAsync()).rejects.toThrow("no");
    expect(ran).toEqual(["died"]);
  });
});

describe.for([fake, inline])("%o", (mode) => {
  test("goes through the argument checks and both kinds of middleware", async () => {
    const { tq, ran, Note } = setUp();
    tq.clientMiddleware.add(async (payload, next) => {
      payload.tenant = 7;
      if (payload.args[0] !== "declined") await next();
    });
    tq.serverMiddleware.add((job, next) => (ran.push(job.payload.tenant), next()));
    const jobs = mode(tq);

    await expect(Note.performAsync({ when: new Map() })).rejects.toThrow("args[0].when is a Map");
    expect(await Note.performAsync("declined")).toBeNull();
    await Note.performAsync("accepted");
    await jobs.drain();

    expect(ran).toEqual([7, "accepted"]);
  });
});

test("works under node:test, with its timers mocked", async ({ sandbox }) => {
  sandbox.linkPackage();
  const file = sandbox.write(
    "jobs.test.js",
    `import assert from "node:assert/strict";
    import { test } from "node:test";
    import { Tandem } from "tandemq";
    import { fake } from "tandemq/testing";
    test("a reminder", async (t) => {
      t.mock.timers.enable({ apis: ["setTimeout", "setInterval", "setImmediate", "Date"], now: 2e12 });
      const tq = new Tandem({ redis: "redis://127.0.0.1:1" });
      const Remind = tq.job("Remind", { limit: { concurrency: 1 }, perform() {} });
      const jobs = fake(tq);
      await Remind.performIn("1h");
      t.mock.timers.tick(3_599_999);
      assert.equal(await jobs.drain(), 0);
      assert.equal(await jobs.advance("1ms"), 1);
    });`,
  );

  expect(await sandbox.node(["--test-reporter=tap", file]).succeeded()).toContain("# pass 1");
});

test("runs a limited job at its very time, and gives its result, with every timer faked as in Jest", async ({
  sandbox,
}) => {
  sandbox.linkPackage();
  const file = sandbox.write(
    "frozen.js",
    `import { Tandem } from "tandemq";
    import { fake } from "tandemq/testing";
    const tq = new Tandem();
    const Job = tq.job("Job", { keepResult: "1h", limit: { rate: { count: 1, per: "1d" } }, perform: (_, n) => n });
    const { nextTick } = process;
    process.nextTick = globalThis.queueMicrotask = globalThis.setImmediate = globalThis.setTimeout = () => {};
    const now = Date.now();
    Date.now = () => now;
    const jobs = fake(tq);
    const [, jid] = await Job.performBulk([[1], [2]]);
    const runs = await jobs.advance("1d");
    const result = await Job.result(jid);
    process.nextTick = nextTick;
    console.log(runs, result);`,
  );

  expect(await sandbox.node([file]).succeeded()).toContain("2 2");
});
