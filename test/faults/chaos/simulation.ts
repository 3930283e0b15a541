import { appendFileSync, renameSync } from "node:fs";
import { expect } from "vitest";
import { eventually, eventuallyPasses, type Sandbox } from "../../support/index.ts";
import { type Partition, Store } from "../../support/store.ts";
import { HEARTBEAT_KEY, Journal, leftovers, times } from "../support.ts";
import { audit } from "./audit.ts";
import { auditHistory, clearRecalled } from "./history-audit.ts";
import { Site } from "./site.ts";
import { TOPOLOGIES, type Topology, type TopologyName } from "./topologies.ts";

/** Keys that are meant to outlast the work. */
const LASTING = /^(dead$|tq:cron|tq:result:|tq:stat:)/;
const PATIENCE_MS = 120_000;
/** 100 Mbit/s. */
const SLOW_LINK = 12_500_000;

type Plan = { topology: TopologyName; sites: number; leaseSeconds: number };

/** A Redis and sites that enqueue and work, with all that they do in one journal. The second is on a slow link. */
export class Simulation {
  readonly topology: Topology;
  readonly sites: Site[] = [];
  readonly #sandbox: Sandbox;
  readonly #journal: Journal;
  readonly #quotaFile: string;
  readonly #startedAt = Date.now();
  #quota = 0;
  #failovers = 0;

  static async start(sandbox: Sandbox, { topology, sites, leaseSeconds }: Plan) {
    const simulation = new Simulation(sandbox, await TOPOLOGIES[topology](sandbox));
    const settings = { journal: simulation.#journal.path, quota: simulation.#quotaFile, leaseSeconds };
    const starting = times(sites, (index) =>
      Site.start(sandbox, simulation.topology, {
        ...settings,
        bytesPerSecond: index === 1 ? SLOW_LINK : Infinity,
      }),
    );
    simulation.sites.push(...(await Promise.all(starting)));
    // The proxies share this process with other runs. A worker that they keep waiting gives up, and is replaced.
    for (const site of simulation.sites) await eventuallyPasses(() => site.worker.waitForLog("running"));
    return simulation;
  }

  private constructor(sandbox: Sandbox, topology: Topology) {
    [this.#sandbox, this.topology] = [sandbox, topology];
    this.#journal = new Journal(sandbox);
    this.#quotaFile = sandbox.write("quota", "0");
  }

  /** Lets the producers, between them, get this many more jobs accepted. */
  allow(jobs: number) {
    this.#quota += jobs / this.sites.length;
    renameSync(this.#sandbox.write("next-quota", String(this.#quota)), this.#quotaFile);
  }

  /** Waits until the quickest producer, or all of them, have used their quota. */
  async produced(by: "some" | "every") {
    await eventually(() => this.sites[by](({ accepted }) => accepted >= this.#quota), PATIENCE_MS);
  }

  /** Notes in the journal the stretch in which Redis may forget what it had confirmed to workers. */
  readonly lossy = async (failover: () => Promise<unknown>) => {
    const id = ++this.#failovers;
    appendFileSync(this.#journal.path, `failover ${id} 0\n`);
    await failover();
    appendFileSync(this.#journal.path, `failedOver ${id} 0\n`);
  };

  /** Waits until the queue is short. A long run's backlog takes minutes, so this fails only if it stops shrinking. */
  async caughtUp({ partitions }: Store) {
    const backlog = async () => {
      const sizes = await Promise.all(
        partitions.map(({ client, prefix }) => client.lLen(`${prefix}queue:default`)),
      );
      return sizes.reduce((sum, size) => sum + size);
    };
    for (let left = await eventuallyPasses(backlog); left >= 100; left *= 0.75) {
      await eventually(async () => (await backlog()) < Math.max(100, left * 0.75), PATIENCE_MS);
    }
  }

  /** Lets the work run out, checks that nothing is left in Redis, and audits the journal. */
  async finish() {
    const store = await this.topology.store();
    const proxies = this.sites.flatMap((site) => site.proxies);
    const total = async (read: (partition: Partition) => Promise<unknown>) =>
      (await Promise.all(store.partitions.map(read))).reduce<number>((sum, count) => sum + Number(count), 0);
    await this.produced("every");
    for (const proxy of proxies) proxy.disarm();
    await this.caughtUp(store);
    await Promise.all(this.sites.map((site) => site.calm()));
    // Before a new worker prunes the index.
    expect(await store.leakedIndexEntries()).toEqual([]);
    expect(await clearRecalled(store, this.#journal.entries())).toEqual([]);

    const sweeper = this.sites[0]!.startWorker();
    await sweeper.waitForLog("running");
    await eventuallyPasses(async () => {
      const left = (await this.#leftovers(store)).filter(
        (key) => !/^tq:(leases|poller|inflight:|exchange:)/.test(key),
      );
      expect(left, left.join()).toEqual([]);
      expect(await total(({ client, prefix }) => client.zCard(`${prefix}tq:leases`))).toBe(
        store.partitionCount,
      );
      expect(await store.keys()).not.toContainEqual(expect.stringContaining("tq:inflight"));
    }, PATIENCE_MS);
    await sweeper.kill("SIGTERM");
    expect(await this.#leftovers(store)).toEqual([]);

    const remains = {
      deadIds: (await store.sortedSet("dead")).map(({ payload }) => String(payload.args[0])),
      expired: await total(({ client, prefix }) => client.get(`${prefix}tq:stat:expired`)),
      seconds: (Date.now() - this.#startedAt) / 1000,
    };
    const count = (event: string) =>
      this.#journal.jids(event).filter((id) => /^(Answer|Echo)/.test(id)).length;
    const answers = count("accepted");
    await eventually(() => count("result") >= answers).catch(() => {});
    const { breaches, counts } = audit(this.#journal.entries(), remains);
    breaches.push(...(await auditHistory(store, this.#journal.entries())));
    const crashes = this.sites.flatMap(({ workers }) =>
      workers.flatMap((worker) => worker.logged({ msg: /^Uncaught|duty/ })),
    );
    const faults = [...breaches.slice(0, 20), ...crashes.map((line) => JSON.stringify(line))];
    expect(faults, faults.join("\n")).toEqual([]);
    expect(
      proxies.filter(({ oversized }) => oversized > 0),
      "a request or reply was past hosts' limits",
    ).toHaveLength(0);
    return counts;
  }

  /** A batch whose producer never got to close it is kept until it expires, and so is the index. */
  async #leftovers(store: Store) {
    const left = store.partitions.map(async (partition) => {
      const { client, prefix } = partition;
      const all = await leftovers(new Store(store.address, [partition], store.prefix));
      const keys = all.filter((key) => !LASTING.test(key) && !HEARTBEAT_KEY.test(key));
      const expiring = await Promise.all(
        keys.map(async (key) => {
          const batch = prefix + key.replace(/:ended$/, "");
          const isUnclosed = key.startsWith("tq:batch:") && !(await client.hExists(batch, "closed"));
          return (isUnclosed || key === "tq:batches") && (await client.pTTL(prefix + key)) > 0;
        }),
      );
      return keys.filter((_, at) => !expiring[at]);
    });
    return (await Promise.all(left)).flat();
  }
}
