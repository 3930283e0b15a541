/** Waits for replicas to have a write, so that a failover cannot lose an enqueued job. */
import { ignore } from "../../base/async.ts";
import { monotonicNow } from "../../base/timers.ts";
import type { Client } from "./client.ts";
import { addressOf, type Primary } from "./endpoint.ts";
import { isUnavailable } from "./failures.ts";

const WAIT_MS = 2000;
/** How long a replica that let a WAIT time out is not waited for, provided that another keeps up. */
const EXCUSED_MS = 30_000;
/** Where the replicas cannot be counted and none has been seen: how long one gets to show itself, and how often. */
const SEEK_MS = 500;
const SEEK_EVERY_MS = 10_000;

/** The addresses whose lack of WAIT has been reported. */
const reported = new Set<string>();

type Role = [role: string, offset: number, replicas: unknown[]];

/**
 * Confirms that the writes sent on one socket will outlive its server. Any replica may be the one promoted, so
 * it waits for all that keep up. Writes that are sent together share one WAIT, in their own round trip.
 */
export class Replicas {
  readonly #client: Client;
  readonly #primary: Primary;
  /** The round that has not been sent yet, and the end of the last one. */
  #next: Promise<void> | undefined;
  #last: Promise<void> = Promise.resolve();
  /** How many replicas the last round that succeeded found, and how many of them kept up. */
  #attached: number | undefined;
  #prompt = 0;
  #excusedUntil = 0;
  #advice = "";
  /** Hosts and ACLs take commands away. Each of these is asked until it is refused. */
  readonly #counters = [() => this.#countByRole(), () => this.#countByInfo()];
  #hasWait = true;
  #hasSeenOne = false;
  #soughtAt = -Infinity;

  constructor(client: Client, primary: Primary) {
    this.#client = client;
    this.#primary = primary;
  }

  /** Resolves when no round is under way. */
  get idle(): Promise<void> {
    return this.#last;
  }

  /** Covers every write so far. Rejects with the reason why a failover could still lose them. */
  confirm(): Promise<void> {
    if (this.#next === undefined) {
      this.#next = this.#last.then(() => {
        this.#next = undefined;
        return this.#round();
      });
      this.#last = this.#next.catch(ignore);
    }
    return this.#next;
  }

  async #round(): Promise<void> {
    const before = this.#attached;
    let wanted = monotonicNow() < this.#excusedUntil ? this.#prompt : (before ?? 0);
    let [confirmed, attached] = await this.#wait(wanted);
    if (attached > (before ?? 0) && confirmed < attached)
      [confirmed, attached] = await this.#wait((wanted = attached));
    if (confirmed === 0 && attached > 0)
      throw new Error(`no replica confirmed it within ${WAIT_MS / 1000} s${this.#advice}`);

    // A replica that has gone missing may have been promoted. So may one that came and went between two rounds.
    const isAloneInFailover = confirmed === 0 && this.#primary.epoch?.aborted;
    if (before === undefined || attached < before || confirmed < wanted || isAloneInFailover) {
      const isPrimary = await (this.#primary.isStillPrimary?.() ?? true);
      if (isPrimary === false) throw new Error("it is being replaced as the primary");
      if (isPrimary === undefined && confirmed === 0) {
        throw new Error("it has no replica, and no sentinel confirms that it is still the primary");
      }
    }
    if (confirmed < Math.min(wanted, attached)) this.#excusedUntil = monotonicNow() + EXCUSED_MS;
    if (confirmed >= attached) this.#excusedUntil = 0;
    this.#attached = attached;
    this.#prompt = confirmed;
  }

  async #wait(count: number): Promise<[confirmed: number, attached: number]> {
    const [confirmed, attached] = await Promise.all([this.#sendWait(count, WAIT_MS), this.#countAttached()]);
    // Nothing can be confirmed, and the write is as safe as this server can make it.
    return this.#hasWait ? [confirmed, attached] : [attached, attached];
  }

  async #sendWait(count: number, ms: number): Promise<number> {
    if (count === 0 || !this.#hasWait) return 0;
    try {
      return await this.#client.send<number>(["WAIT", String(count), String(ms)]);
    } catch (error) {
      if (!isUnavailable(error)) throw error;
      this.#hasWait = false;
      const address = addressOf(this.#primary);
      if (reported.has(address)) return 0;
      reported.add(address);
      process.emitWarning(
        `Redis at ${address} refuses WAIT, so an enqueue resolves before a replica has the job, and a failover ` +
          "could lose it. Allow this user WAIT, or set waitForReplica: false.",
        "TandemWarning",
      );
      return 0;
    }
  }

  async #countAttached(): Promise<number> {
    const [count] = this.#counters;
    try {
      return await (count === undefined ? this.#guessAttached() : count());
    } catch (error) {
      if (!isUnavailable(error)) throw error;
      this.#counters.shift();
      return this.#countAttached();
    }
  }

  async #countByRole(): Promise<number> {
    const [role, , replicas] = await this.#client.send<Role>(["ROLE"]);
    if (role !== "master") throw new Error("it is no longer the primary");
    return replicas.length;
  }

  async #countByInfo(): Promise<number> {
    const info = await this.#client.send<string>(["INFO", "replication"]);
    if (/^role:slave/m.test(info)) throw new Error("it is no longer the primary");
    return Number(/^connected_slaves:(\d+)/m.exec(info)?.[1] ?? 0);
  }

  /** A replica that has confirmed a write is taken to be there still. */
  async #guessAttached(): Promise<number> {
    this.#advice = " (if there is none, allow this user ROLE, or set waitForReplica: false)";
    if (!this.#hasSeenOne && monotonicNow() - this.#soughtAt > SEEK_EVERY_MS) {
      this.#soughtAt = monotonicNow();
      this.#hasSeenOne = (await this.#sendWait(1, SEEK_MS)) > 0;
    }
    return Number(this.#hasSeenOne);
  }
}
