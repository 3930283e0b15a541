/**
 * Builds a worker's parts, connects them to one another, and starts them. worker.ts decides when, and shutdown.ts
 * takes them down again.
 */
import { Recurring } from "../base/recurring.ts";
import type { WorkerContext } from "../core/plugin.ts";
import { isPriority } from "../protocol/priority.ts";
import { Notifications } from "../store/notifications.ts";
import type { Environment } from "./environment.ts";
import { Dispatcher } from "./fetching/dispatcher.ts";
import { Poller } from "./poller.ts";
import { LeaseClock } from "./recovery/lease-clock.ts";
import { Lease, type PartitionMessage } from "./recovery/lease.ts";
import { Quarantine } from "./recovery/quarantine.ts";
import { Recovery } from "./recovery/recovery.ts";
import { SharedClaims } from "./recovery/shared-claims.ts";
import { Heartbeat } from "./reporting/heartbeat.ts";
import { LoopMonitor } from "./running/loop-monitor.ts";
import { Runner } from "./running/run.ts";
import { Services } from "./running/services.ts";
import { Settler } from "./running/settle.ts";

export class Parts {
  readonly env: Environment;
  readonly dispatcher: Dispatcher;
  readonly settler: Settler;
  readonly heartbeat: Heartbeat;
  readonly lease: Lease;
  readonly recovery: Recovery;
  readonly services = new Services();
  readonly #context: WorkerContext;
  /** The partitions whose notifications are known to be arriving. */
  readonly #subscribed = new Set<number>();

  constructor(env: Environment, worker: { obey(signal: string): void; crash(error: Error): void }) {
    const { runtime, identity, store, outage } = (this.env = env);
    const shared = SharedClaims.forConcurrency(env.settings.concurrency);
    const clockMemory = LeaseClock.memoryFor(store.partitions.length);
    const dispatcher = (this.dispatcher = new Dispatcher({
      ...env,
      shared,
      clockMemory,
      listen: (queue) => this.lease.listen(queue),
      run: (claim, capsule) => runner.run(claim, capsule),
    }));
    this.settler = new Settler(runtime);
    this.recovery = new Recovery(env);
    this.heartbeat = new Heartbeat(env, dispatcher, (signal) => worker.obey(signal));
    const monitor = new LoopMonitor({
      identity,
      log: runtime.log,
      running: () => dispatcher.running(),
      isBusy: () => dispatcher.busy > 0,
      frames: Runner.frames,
    });
    const runner: Runner = new Runner({
      runtime,
      services: this.services,
      settler: this.settler,
      metricsBuffer: this.heartbeat.metricsBuffer,
      quarantine: new Quarantine(identity, dispatcher),
      monitor,
      onSlotFree: dispatcher.requestTurn,
    });
    this.services.all.push(runner.groups);
    this.#context = {
      identity,
      runtime,
      partitions: store.partitions.map((partition) => ({ partition, notifications: new Notifications() })),
      queues: env.settings.queues,
      isTestKit: false,
      running: () => dispatcher.running(),
      attempt: (source, work) => outage.attempt(source, work),
      recurring: (everyMs, work) => new Recurring(everyMs, work),
    };
    for (const partition of store.partitions) partition.onFault = (reason) => outage.persists(reason);
    this.lease = new Lease(
      env,
      shared.memory,
      clockMemory,
      monitor.memory,
      (message) => this.#onLeaseMessage(message),
      (error) => worker.crash(error),
    );
  }

  /** Starts the plugins' services, then a poller for each partition, and last of all fetching. */
  start(): void {
    const { dispatcher, heartbeat, recovery, services } = this;
    const { runtime, identity, settings } = this.env;
    const { concurrency, queues } = settings;
    services.start(this.#context);
    const timers = services.all.flatMap((service) => service.timers ?? []);
    const pollServices = (): void => services.all.forEach((service) => service.poll?.());
    for (const { partition, notifications } of this.#context.partitions) {
      const fetcher = dispatcher.fetcherOf(partition);
      const watch = {
        queues,
        keys: services.all.flatMap((service) => service.watches?.(partition.keys) ?? []),
        onJobs(): void {
          if (fetcher.isIdle) fetcher.poll();
        },
        onKeys: pollServices,
      };
      services.all.push(
        new Poller({ ...this.env, partition, notifications, fleet: heartbeat.fleet, timers, watch }),
      );
      notifications.on("resume", () => fetcher.poll());
      notifications.on("pushed", (queue) => fetcher.queues.waker.notify(queue));
      notifications.on("prioritized", (detail) => {
        const [priority, queue] = [parseInt(detail), detail.slice(detail.indexOf(" ") + 1)];
        if (isPriority(priority) && queues.includes(queue)) fetcher.notePrioritized(queue, priority);
      });
      notifications.on("abandoned", (dead) => recovery.begin(partition, dead));
      notifications.on("signal", (addressee) => {
        if (addressee === identity) void heartbeat.beat();
      });
    }
    runtime.log.info({ identity, concurrency, queues }, "ready");
    dispatcher.start(pollServices);
  }

  #onLeaseMessage(message: PartitionMessage): void {
    const { outage } = this.env;
    const { partition, notifications } = this.#context.partitions[message.partition]!;
    if (message.kind === "notification") return notifications.receive(message.message);
    if (message.kind === "fault") return partition.onFault(message.reason);
    if (message.kind === "failed") {
      this.#subscribed.delete(partition.index);
      return outage.failed(partition, `The lease thread cannot renew. ${message.reason}`);
    }
    // The thread subscribes before it renews. Services may have missed a notification until now.
    if (!this.#subscribed.has(partition.index)) notifications.receive("subscribed");
    this.#subscribed.add(partition.index);
    outage.succeeded(partition);
    this.dispatcher.fetcherOf(partition).noteRenewal(message.isHolding);
    for (const dead of message.expired) this.recovery.begin(partition, dead);
  }
}
