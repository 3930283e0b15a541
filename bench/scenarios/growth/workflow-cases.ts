/** The cases of history, keys, order, priority, schedules, steps, threads and gathering. */
import { fake } from "tandemq/testing";
import { startWorker } from "tandemq/worker";
import { confirm } from "../admin.ts";
import type { App } from "./app.ts";
import { type Case, lifecycle, type Order, orders, times } from "./case.ts";

/** Gives the jids of the jobs, which have each logged a line. */
async function fillHistory(app: App, n: number): Promise<string[]> {
  const Job = app.tq.job<Order>("Job", { perform: (job, { id }) => job.log.info(`Order ${id} is paid`) });
  const jids = await Job.performBulk(orders(n));
  await app.work();
  await app.until(async () => (await app.admin.history.size()) === n);
  return jids as string[];
}

async function fillSchedules(app: App, n: number): Promise<void> {
  const Job = app.tq.remote<[number]>("Job");
  const when = (id: number) => (id % 2 ? { every: "1h" as const } : { cron: `${id % 60} 3 * * *` });
  await Promise.all(times(n, (id) => app.tq.schedules.set(`report:${id}`, when(id), Job.with(id))));
}

/** Gives the jid of a job that has taken `n` steps, and waits for a message. */
async function fillSteps(app: App, n: number): Promise<string> {
  const Job = app.tq.job("Job", {
    async perform(job) {
      await Promise.all(times(n, (id) => job.step(`step ${id}`, () => id)));
      await job.receive("approval");
    },
  });
  await app.work();
  const jid = (await Job.performAsync())!;
  await app.until(async () => (await app.admin.stats()).parked === 1);
  return jid;
}

export const workflowCases: Case[] = [
  lifecycle("Ordered jobs of one key", { limit: { by: () => "shop", ordered: true } }, 200),
  lifecycle("Ordered jobs, each with its own key", {
    limit: { by: (order: Order[0]) => order.id, ordered: true },
  }),
  lifecycle("Jobs whose limit comes from data", {
    limit: { by: (order: Order[0]) => order.id % 50, concurrency: async () => 5 },
  }),
  lifecycle("Prioritized jobs", { priority: 5 }),
  [
    "Gathered jobs",
    2000,
    async (app, n) => {
      const Job = app.tq.job<Order>("Job", {
        gather: { size: 100, wait: "200ms" },
        performMany: (jobs) => void (app.runs += jobs.length),
      });
      await app.work();
      return () => Job.performBulk(orders(n)).then(() => app.until(() => app.runs === n));
    },
  ],
  [
    "Jobs on threads",
    2000,
    async (app, n) => {
      process.env.REDIS_URL = app.url;
      const { tq, Compute } = await import("../../systems/threaded-job.ts");
      const worker = await startWorker(tq);
      app.defer(() => worker.stop().then(() => tq.close()));
      return () =>
        Compute.performBulk(times(n, () => [0])).then(() =>
          app.until(async () => (await app.admin.history.size()) === n),
        );
    },
  ],
  [
    "Keys set, read and cancelled",
    200,
    async (app, n) => async () => {
      const Job = app.tq.remote<[number]>("Job");
      const remind = async (key: number): Promise<void> => {
        await Job.set({ key }).performIn("1h", key);
        confirm("The state", (await Job.status(key))?.state, "scheduled");
        confirm("The cancel", await Job.cancel(key), "removed");
      };
      await Promise.all(times(n, remind));
    },
  ],
  [
    "Jobs watched at once",
    50,
    async (app, n) => {
      const Job = app.tq.job<Order>("Job", { perform() {} });
      const watch = async (jid: string | null): Promise<void> => {
        for await (const { state } of app.tq.watch(jid)) if (state === "succeeded") app.runs++;
      };
      return async () => {
        const watches = (await Job.performBulk(orders(n))).map(watch);
        await Promise.all([app.work(), ...watches]);
        confirm("Seen to succeed", app.runs, n);
      };
    },
  ],
  ["Schedules set", 1000, async (app, n) => () => fillSchedules(app, n)],
  [
    "Test kit: flows drained",
    50,
    async (app, n) => {
      const Child = app.tq.job("Child", { perform: (_job, id: number) => id });
      const Flow = app.tq.job<Order>("Flow", {
        async perform(job, { id }) {
          await job.call("child", Child.with(await job.step("first", () => id)));
          app.runs++;
        },
      });
      const kit = fake(app.tq);
      return () =>
        Flow.performBulk(orders(n))
          .then(() => kit.drain())
          .then(() => confirm("Runs", app.runs, n));
    },
  ],
  [
    "CLI: list all history",
    2000,
    (app, n) => fillHistory(app, n).then(() => () => app.cli(["list", "history", "--all"], n)),
  ],
  [
    "CLI: show a job among ended ones",
    2000,
    (app, n) =>
      fillHistory(app, n).then(
        ([jid]) =>
          () =>
            app.cli(["show", jid!], 1),
      ),
  ],
  [
    "CLI: schedules",
    1000,
    (app, n) => fillSchedules(app, n).then(() => () => app.cli(["schedules", "--all"], n)),
  ],
  [
    "CLI: steps of one job",
    500,
    (app, n) => fillSteps(app, n).then((jid) => () => app.cli(["steps", jid], 1)),
  ],
  [
    "Dashboard: a search for the oldest job in history",
    2000,
    (app, n) =>
      fillHistory(app, n).then(
        ([jid]) =>
          () =>
            app.page("/history?q=zo%C3%AB.0%40", jid!, true),
      ),
  ],
  [
    "Dashboard: schedules",
    1000,
    (app, n) => fillSchedules(app, n).then(() => () => app.page("/schedules", "report:")),
  ],
  [
    "Dashboard: steps of one job",
    500,
    (app, n) => fillSteps(app, n).then((jid) => () => app.page(`/job?jid=${jid}`, "approval")),
  ],
];
