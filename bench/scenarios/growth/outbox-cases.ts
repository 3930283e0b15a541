/** The cases of the outbox, each on a PostgreSQL of its own. */
import { fileURLToPath } from "node:url";
import pg from "pg";
import { outbox } from "tandemq/postgres";
import { PostgresServer } from "../../harness/postgres-server.ts";
import type { App } from "./app.ts";
import { type Case, type Order, orders } from "./case.ts";

const OUTBOX_APP = fileURLToPath(import.meta.resolve("./outbox-app.js"));

/** Gives a function that commits these jobs in one transaction. */
async function openOutbox(app: App): Promise<(jobs: Order[]) => Promise<void>> {
  const postgres = await PostgresServer.start();
  const pool = new pg.Pool({ connectionString: (process.env.DATABASE_URL = postgres.url) });
  app.defer(() => pool.end().finally(() => postgres.kill()));
  const box = outbox(app.tq, pool);
  const Job = app.tq.job<Order>("Job", { perform: () => app.runs++ });
  await box.install();
  return async (jobs) => {
    const client = await pool.connect();
    await client.query("begin");
    await box.enqueueBulk(
      client,
      jobs.map((args) => Job.with(...args)),
    );
    await client.query("commit");
    client.release();
  };
}

function committed(title: string, usualSize: number, transactions: (jobs: Order[]) => Order[][]): Case {
  const prepare: Case[2] = async (app, n) => {
    const commit = await openOutbox(app);
    await app.work();
    return () => Promise.all(transactions(orders(n)).map(commit)).then(() => app.until(() => app.runs === n));
  };
  return [title, usualSize, prepare];
}

function shown(title: string, show: (app: App) => Promise<void>): Case {
  const prepare: Case[2] = async (app, n) => {
    const commit = await openOutbox(app);
    await commit(orders(n));
    return () => show(app);
  };
  return [title, 5000, prepare];
}

export const outboxCases: Case[] = [
  committed("Outbox jobs, a transaction each", 500, (jobs) => jobs.map((job) => [job])),
  committed("Outbox jobs in one transaction", 5000, (jobs) => [jobs]),
  shown("CLI: the outbox's backlog", (app) => app.cli(["outbox", "-r", OUTBOX_APP], 1)),
  shown("Dashboard: the outbox", (app) => app.page("/outbox", "Job")),
];
