import { once } from "node:events";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { Admin } from "tandemq/admin";
import { dashboard } from "tandemq/web";
import { expect } from "vitest";
import winston from "winston";
import { eventuallyLength, ROOT, test } from "../support/index.ts";

test("the CLI and the dashboard show a failure's code and cause", async ({ app, tq, redis }) => {
  const cause = Object.assign(new Error("<b>refused</b>"), { code: "EINNER" });
  const error = Object.assign(new TypeError("outer", { cause }), { code: "EOUTER" });
  const jid = await tq.job("Job", { retry: 0, perform: () => Promise.reject(error) }).performAsync();
  await app.worker(tq);
  const [dead] = await eventuallyLength(async () => (await new Admin(tq).dead.page()).jobs, 1);

  const shown = await app.cli(["show", jid!], { env: { REDIS_URL: redis.url } }).succeeded();
  expect(shown).toMatch(
    /TypeError \[EOUTER\]: outer\n.*error-reporting\.test\.ts[^]*Caused by: Error \[EINNER\]: <b>refused/,
  );
  const web = dashboard(tq, { authorize: () => true });
  const page = await (await web(new Request(`http://localhost/job?ref=${dead!.ref}`))).text();
  expect(page).toContain("<code>EOUTER</code>");
  expect(page).toContain('<p class="message">Caused by: Error [EINNER]: &lt;b&gt;refused');
  expect(page).toContain("error-reporting.test.ts");
});

test("a winston logger gets each message and its fields", async ({ app }) => {
  const lines: unknown[] = [];
  const stream = new Writable({ write: (line, _, done) => (lines.push(JSON.parse(line)), done()) });
  const logger = winston.createLogger({ transports: new winston.transports.Stream({ stream }) });
  const Job = app.tandem({ logger: logger.child({ app: "shop" }) }).job("Job", {
    perform(job) {
      job.log.info({ step: 1 }, "100%s done");
      job.log.error(new Error("boom"));
    },
  });
  await Job.performInline();

  expect(await eventuallyLength(() => lines, 2)).toMatchObject([
    { level: "info", message: "100%s done", step: 1, class: "Job", app: "shop" },
    { level: "error", message: "", error: { message: "boom" } },
  ]);
});

test("the Sentry recipe reports each failure with its own job's scope", async ({
  app,
  tq,
  sandbox,
  redis,
}) => {
  const events: any[] = [];
  const sentry = createServer(async (request, response) => {
    const items = (await text(request)).trim().split("\n");
    events.push(...items.map((item) => JSON.parse(item)).filter((item) => item.exception));
    response.end("{}");
  }).listen(0, "127.0.0.1");
  await once(sentry, "listening");
  sandbox.defer(() => void sentry.close());
  const docs = readFileSync(join(ROOT, "docs/retries.md"), "utf8");
  const recipe = /```ts\n(import \* as Sentry[^]*?)```/.exec(docs)![1];
  symlinkSync(join(ROOT, "node_modules/@sentry"), join(sandbox.dir, "node_modules/@sentry"));
  const module = sandbox.write(
    "jobs.js",
    `${recipe}
    Error.stackTraceLimit = 1; // The two failures then look alike to Sentry, however the runs are timed.
    tq.job("Job", { retryIn: () => "1h", async perform(job, user) {
      Sentry.setUser({ id: user });
      await new Promise(setImmediate);
      throw new Error("failed for " + user, { cause: new RangeError("inner") });
    } });`,
  );
  const ada = await tq.remote("Job").performAsync("ada");
  const bob = await tq.push({ class: "Job", args: ["bob"], retry: 0 });
  const SENTRY_DSN = `http://key@127.0.0.1:${(sentry.address() as AddressInfo).port}/1`;
  const worker = app.cli(["work", "-r", module], { env: { REDIS_URL: redis.url, SENTRY_DSN } });
  await worker.waitForLog("fail", 2);

  expect(await worker.kill("SIGTERM")).toEqual({ code: 0, signal: null });
  const event = (id: string, jid: string | null, level: string) => ({
    level,
    user: { id },
    tags: { job: "Job", queue: "default", jid },
    exception: { values: [{ type: "RangeError" }, { value: `failed for ${id}` }] },
  });
  expect(events.toSorted((a, b) => (a.level < b.level ? 1 : -1))).toMatchObject([
    event("ada", ada, "warning"),
    event("bob", bob, "error"),
  ]);
});

test("instanceof holds for every error class across two copies of the package", async ({ sandbox }) => {
  sandbox.linkPackage();
  cpSync(join(ROOT, "dist"), join(sandbox.dir, "copy"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(sandbox.dir, "copy/node_modules"));
  const script = `const [one, other] = [require("tandemq"), require("./copy/index.js")];
    const names = Object.keys(one).filter((name) => name.endsWith("Error"));
    class Mine extends one.PermanentError {}
    const classesOf = (error) => names.filter((name) => error instanceof other[name]).sort();
    console.log(JSON.stringify({
      isCopy: one.TandemError !== other.TandemError,
      classes: names.map((name) => [name, classesOf(new one[name]("text"))]),
      subclass: [classesOf(new Mine()), new Mine() instanceof Mine, new one.PermanentError() instanceof Mine],
      others: [null, "text", new Error(), { name: "ConfigError" }].flatMap(classesOf),
    }));`;
  const { classes, ...rest } = JSON.parse(
    await sandbox.node([sandbox.write("main.cjs", script)]).succeeded(),
  );

  expect(classes.length).toBeGreaterThan(15);
  for (const [name, found] of classes)
    expect(found).toEqual([...new Set<string>([name, "TandemError"])].toSorted());
  expect(rest).toEqual({
    isCopy: true,
    subclass: [["PermanentError", "TandemError"], true, false],
    others: [],
  });
});

test("under source maps, errors from like calls still get the stack that Node gives each", async ({
  sandbox,
}) => {
  sandbox.linkPackage();
  const script = `import { Tandem } from "tandemq";
    const log = () => {};
    const job = new Tandem({ logger: { debug: log, info: log, warn: log, error: log } }).job("Job", { perform: (job) => job.log });
    const jobLog = await job.performInline();
    class Sender { send(text) { return new Error(text); } }
    const senders = [new (class Mail extends Sender {})(), new (class Sms extends Sender {})()];
    const makers = [...senders.map((sender) => (text) => sender.send(text)), (text) => { try { Buffer.alloc(text); } catch (error) { return error; } }];
    const stacks = [];
    for (const make of makers) for (const text of ["first", "second"]) {
      const [logged, untouched] = [text, text].map(make);
      jobLog.error(logged);
      stacks.push([logged.stack, untouched.stack]);
    }
    console.log(JSON.stringify(stacks));`;
  const stacks = JSON.parse(
    await sandbox.node(["--enable-source-maps", sandbox.write("main.js", script)]).succeeded(),
  );

  expect(stacks).toHaveLength(6);
  for (const [logged, untouched] of stacks) expect(logged).toBe(untouched);
});
