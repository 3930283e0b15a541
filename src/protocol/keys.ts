/** The names of one complete keyspace. Sidekiq's keys keep their names; our own start with `tq:`. */
export class Keys {
  readonly prefix: string;
  readonly queues: string;
  readonly paused: string;
  readonly schedule: string;
  readonly retry: string;
  readonly dead: string;
  readonly processes: string;
  /** Set: the identities of all tandemq's workers. Beside Ruby, only some of them are in `processes`. */
  readonly nodeProcesses: string;
  /** Sorted set: process identity, scored by when its lease ends on Redis's clock. */
  readonly leases: string;
  /** The identity of the one process that polls `schedule` and `retry`. */
  readonly poller: string;
  /** Not a key but a channel. Its messages only save waiting, so losing one is harmless. */
  readonly notifications: string;

  constructor(prefix: string) {
    this.prefix = prefix;
    this.queues = `${prefix}queues`;
    this.paused = `${prefix}paused`;
    this.schedule = `${prefix}schedule`;
    this.retry = `${prefix}retry`;
    this.dead = `${prefix}dead`;
    this.processes = `${prefix}processes`;
    this.nodeProcesses = this.own("processes");
    this.leases = this.own("leases");
    this.poller = this.own("poller");
    this.notifications = this.own("hints");
  }

  /** A key that Sidekiq does not know, such as a feature's. */
  own(name: string): string {
    return `${this.prefix}tq:${name}`;
  }

  queue(name: string): string {
    return `${this.prefix}queue:${name}`;
  }

  /** Sorted set: the jobs of a queue whose priority is not 0, in the order in which they will run. */
  prioritized(name: string): string {
    return this.own(`prioritized:${name}`);
  }

  /** The channel that announces a push to a queue, for workers that have no connection blocked on it. */
  pushed(queue: string): string {
    return `${this.notifications}:${queue}`;
  }

  /** The serial number of the process's latest exchange. */
  exchange(identity: string): string {
    return this.own(`exchange:${identity}`);
  }

  /** Hash: every job that the process holds, under `ID:QUEUE`. */
  inFlight(identity: string): string {
    return this.own(`inflight:${identity}`);
  }

  /** The in-flight field of the one crash suspect that the process is running. */
  suspect(identity: string): string {
    return this.own(`suspect:${identity}`);
  }

  process(identity: string): string {
    return `${this.prefix}${identity}`;
  }

  /** Where a version of Sidekiq looks for a process's running jobs. The name changed within version 6. */
  work(identity: string, version: SidekiqVersion): string[] {
    return (version === 6 ? ["work", "workers"] : ["work"]).map(
      (name) => `${this.prefix}${identity}:${name}`,
    );
  }

  signals(identity: string): string {
    return `${this.prefix}${identity}-signals`;
  }

  /** The all-time counter, or that of one UTC day. */
  stat(name: "processed" | "failed", day?: Date): string {
    return `${this.prefix}stat:${name}${day ? `:${day.toISOString().slice(0, 10)}` : ""}`;
  }
}

/** The major version of Ruby Sidekiq whose formats we write. */
export type SidekiqVersion = 6 | 7 | 8;
