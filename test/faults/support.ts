import { readFileSync } from "node:fs";
import { RESP_TYPES } from "@redis/client";
import { expect } from "vitest";
import { type App, eventuallyPasses, test as base, type Sandbox, type Store } from "../support/index.ts";
import { FaultProxy } from "../support/proxy.ts";
import type { RedisServer } from "../support/redis.ts";

/** Matches a script that calls a Lua function, with arguments whose JSON starts as `rest` matches. */
export function calling(name: string, rest = "") {
  return new RegExp(`^EVAL.*\\["${name}",${rest}`, "s");
}

/** Matches a script that moves a job between two states. */
export function moving(from: string, to: string, rest = "") {
  return new RegExp(`^EVAL.*"from":"${from}",("fromKey":"[^"]*",)?"to":"${to}"${rest}`, "s");
}

export const batchOperation = (name: string, rest = "") => calling("batches/batch", `[^{]*"${name}",${rest}`);

/** The lease thread's one command. */
export const RENEWAL = calling("fleet/renew-lease");
export const CLAIM_ON_WAKE = calling("fetching/claim-on-wake");
/** A heartbeat can outlive its process: the keys expire, and the next worker to start then prunes the list. */
export const HEARTBEAT_KEY = /^(tq:)?processes$|^(?!tq:).*:\d+:\w{12}(:work)?$/;
export const OUTAGE = "Redis is unavailable; the worker keeps trying";
export const RECOVERY = "Redis is back";

export type Entry = { event: string; jid: string; pid: number; detail: string };

/** A file to which processes append what they do. It is outside Redis, in one order, and survives any kill. */
export class Journal {
  readonly path: string;

  constructor(sandbox: Sandbox) {
    this.path = sandbox.write("journal", "");
  }

  /** Source that defines `note(event, job)`, `sleep(ms)` and `until(event)` for a jobs module. */
  get source() {
    const path = JSON.stringify(this.path);
    return `import { openSync, readFileSync, writeSync as append } from "node:fs";
      import { setTimeout as sleep } from "node:timers/promises";
      const journal = openSync(${path}, "a");
      const note = (event, job) => append(journal, event + " " + job.jid + " " + process.pid + "\\n");
      const until = async (event) => { while (!readFileSync(${path}, "utf8").includes(event)) await sleep(20); };`;
  }

  entries(event?: string): Entry[] {
    const lines = readFileSync(this.path, "utf8").split("\n").slice(0, -1);
    return lines
      .filter((line) => event === undefined || line.startsWith(`${event} `))
      .map((line) => line.split(" "))
      .map(([name, jid, pid, detail = ""]) => ({ event: name!, jid: jid!, pid: Number(pid), detail }));
  }

  jids(event: string) {
    return this.entries(event).map(({ jid }) => jid);
  }

  /** Waits until an event has been noted at least this often. */
  async reaches(event: string, count: number) {
    await eventuallyPasses(() => expect(this.entries(event).length).toBeGreaterThanOrEqual(count));
  }
}

export const test = base.extend<{ proxy: FaultProxy; journal: Journal }>({
  proxy: async ({ sandbox, redis }, use) => use(await FaultProxy.start(sandbox, redis)),
  journal: ({ sandbox }, use) => use(new Journal(sandbox)),
});

/** A job for a module that has a journal's source. */
export const NAP = `tq.job("Nap", { async perform(job, ms) { note("start", job); await sleep(ms); note("end", job); } });`;

/** Gives a function that spawns `tandemq work` on one module, with a short lease unless its flags give one. */
export function fleet(app: App, source: string, options: Parameters<App["module"]>[1] = {}) {
  const module = app.module(source, options);
  return (...flags: string[]) => app.cli(["work", "-r", module, "--lease", "2", ...flags]);
}

export function times<T>(count: number, make: (index: number) => T) {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function sorted(jids: (string | null)[]) {
  return jids.map(String).toSorted();
}

export function logged(app: App, message: string | RegExp) {
  return app.logs.filter(({ msg }) => (typeof message === "string" ? msg === message : message.test(msg)));
}

export async function drained(store: Store) {
  await eventuallyPasses(async () => expect(await store.isEmpty(), String(await store.keys())).toBe(true));
}

/** Gives a function that puts every key back as it now is, like a failover to a replica that heard of nothing since. */
export async function snapshot({ client }: RedisServer) {
  const keys = await client.keys("*");
  const asBytes = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
  const dumps = await Promise.all(keys.map((key) => asBytes.dump(key)));
  return async () => {
    const transaction = client.multi().flushDb();
    dumps.forEach((dump, at) => dump && transaction.restore(keys[at]!, 0, dump));
    await transaction.exec();
  };
}

/** The keys that are neither counters, metrics nor the list of queue names. */
export async function leftovers(store: Store) {
  return (await store.keys()).filter((key) => !/^(stat:|[jh]\||queues$|tq:totals$)/.test(key));
}

/** Gives what a promise rejects with, and the seconds that took by timers, which a loaded machine stretches too. */
export async function refusal(promise: Promise<unknown>) {
  let seconds = 0;
  const clock = setInterval(() => (seconds += 0.25), 250);
  const error = await promise.then(
    (value) => expect.fail(`Resolved with ${String(value)}`),
    (thrown) => thrown,
  );
  clearInterval(clock);
  return { error, seconds };
}
