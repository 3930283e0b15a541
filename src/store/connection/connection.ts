/** Sends commands to one keyspace, wherever it is. It owns connecting, reconnecting, deadlines and resending. */
import { ignore } from "../../base/async.ts";
import { toError } from "../../base/thrown.ts";
import { clearInterval, setInterval, setTimeout } from "../../base/timers.ts";
import { ConfigError, RedisError } from "../../errors.ts";
import { explainFailure } from "./causes.ts";
import { type Argument, type Client, Closed, ErrorReply } from "./client.ts";
import { addressOf, type Locate, type Primary } from "./endpoint.ts";
import { Dropped, explainRefusal, isTransient, Unreached } from "./failures.ts";
import { Handshake } from "./handshake.ts";
import { Replicas } from "./replicas.ts";
import { mayResend, type Request, type SendOptions } from "./request.ts";

export type { Argument, SendOptions };

/** Deadlines count ticks, not time: a blocked event loop then looks like one tick, not like a dead server. */
const TICK_MS = 250;
const TICKS_TO_PONG = 6;
const TICKS_TO_SHAKE_HANDS = 10;
const TICKS_TO_CONNECT = 13;
const TICKS_TO_REPLY = 18;
const RECONNECT_MS = 100;
/** A socket that has been silent for this long may have been closed without our hearing of it. */
const STALE_MS = 100;
const MOST_RESENDS = 2;

/** How far it is with opening a socket. `connecting` covers locating the server and the pause between attempts. */
type Opening =
  | { state: "idle" | "connecting" }
  | { state: "handshaking"; handshake: Handshake; since: number };

/** A PING that will show whether a stale socket works. Commands go out behind it until one has to be held back. */
interface StaleCheck {
  client: Client;
  since: number;
  state: "sending" | "holding";
}

/**
 * One socket to Redis, opened on demand. Every command settles within 5 s, not counting time in which bytes were
 * moving. One that may have run is sent again only if that is safe. An idle connection does not keep the process alive.
 */
export class Connection {
  /** Told of each failed attempt to reach Redis, well before any command gives up. */
  onTrouble: (reason: string) => void = ignore;
  /** Told when Redis refuses a subscription, which has no caller to reject. */
  onSubscribeRefused: (reason: string) => void = ignore;
  /** Whether its latest attempt to reach Redis, or to get a reply, failed. */
  isTroubled = false;
  readonly migrationGuard: string | undefined;
  readonly #locate: Locate;
  readonly #checksStale: boolean;
  readonly #replicas = new WeakMap<Client, Replicas>();
  readonly #requests = new Set<Request>();
  readonly #subscriptions = new Map<string, (message: string) => void>();
  #ready: Client | undefined;
  #opening: Opening = { state: "idle" };
  #check: StaleCheck | undefined;
  /** How many requests keep the process alive. */
  #awaited = 0;
  #address: string | undefined;
  #lastFailure = "no answer";
  #tick = 0;
  #clock: NodeJS.Timeout | undefined;

  /**
   * `locate` is asked again before each attempt to connect. With `checksStale`, a command that is not safe to
   * send twice waits until a stale socket has shown that it works.
   */
  constructor(locate: Locate, migrationGuard?: string, checksStale = false) {
    this.migrationGuard = migrationGuard;
    this.#locate = locate;
    this.#checksStale = checksStale;
  }

  /** Whether no command is outstanding. */
  get isIdle(): boolean {
    return this.#requests.size === 0;
  }

  /** Whether its socket may have been closed unnoticed: by a NAT gateway, or while the process was frozen. */
  get isStale(): boolean {
    return this.#checksStale && this.isIdle && (this.#ready?.silence.elapsedMs ?? 0) > STALE_MS;
  }

  /** Rejects only with a `RedisError`. */
  send<Reply>(command: readonly Argument[], options?: SendOptions): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.isStale && this.#check?.client !== this.#ready) this.#beginCheck(this.#ready!);
      const spent = (options?.spentMs ?? 0) / TICK_MS;
      const request = {
        command,
        options,
        since: this.#tick - spent,
        ticksToSend: spent + (options?.connectMs ? options.connectMs / TICK_MS : TICKS_TO_CONNECT),
        sentOn: undefined,
        drops: 0,
        isInDoubt: false,
        resolve,
        reject,
      } as Request;
      this.#requests.add(request);
      this.#clock ??= setInterval(() => this.#onTick(), TICK_MS).unref();
      if (!options?.background && this.#awaited++ === 0) this.#clock.ref();
      if (this.#ready === undefined) return void this.#connect();
      const check = this.#check?.client === this.#ready ? this.#check : undefined;
      if (check !== undefined && !mayResend(request)) check.state = "holding";
      if (check?.state !== "holding") this.#write(request, this.#ready);
    });
  }

  /** Listens while connected, and again after each reconnection. A user without channel rights hears nothing. */
  subscribe(channel: string, listener: (message: string) => void): void {
    this.#subscriptions.set(channel, listener);
    if (this.#ready !== undefined) this.#listen(this.#ready, channel, listener);
  }

  /** Fails what is outstanding and closes the socket. A later command opens a new one. */
  close(): void {
    this.#lastFailure = "the connection was closed";
    this.onTrouble = ignore;
    this.#subscriptions.clear();
    for (const request of this.#requests) this.#giveUp(request);
    if (this.#opening.state === "handshaking") this.#opening.handshake.abort();
    this.#drop(this.#ready);
  }

  #listen(client: Client, channel: string, listener: (message: string) => void): void {
    client.subscribe(channel, listener).catch((error: unknown) => {
      if (error instanceof ErrorReply) this.onSubscribeRefused(explainRefusal(this.#address!, error, []));
    });
  }

  #beginCheck(client: Client): void {
    const check: StaleCheck = (this.#check = { client, since: this.#tick, state: "sending" });
    // Even a refusal shows that the socket works.
    const end = (): void => {
      if (this.#check !== check) return;
      this.#check = undefined;
      void this.#connect();
    };
    client.send(["PING"]).then(end, end);
  }

  #write(request: Request, client: Client): void {
    if (request.isInDoubt && !mayResend(request)) return this.#giveUp(request);
    request.sentOn = client;
    const { command, options } = request;
    const words = options?.source === undefined ? command : client.withSource(command, options.source);
    const reply = client.send(words, options);
    const replicated = options?.addsJobs ? this.#replicas.get(client)?.confirm() : undefined;
    reply.then(
      (value) => {
        if (replicated === undefined) return this.#succeed(request, value);
        return replicated.then(
          () => this.#succeed(request, value),
          (error: Error) => {
            if (error instanceof Closed && mayResend(request))
              return this.#onClosed(request, new Closed(error, "all"));
            this.#lose(
              request,
              `Redis at ${this.#address} took the write, but a failover could lose it: ${error.message}.`,
            );
          },
        );
      },
      (error: Error) =>
        error instanceof Closed ? this.#onClosed(request, error) : this.#onRefused(request, client, error),
    );
  }

  #onClosed(request: Request, error: Closed): void {
    if (!this.#requests.has(request)) return;
    this.isTroubled = true;
    this.#lastFailure = error.message;
    request.sentOn = undefined;
    if (error.written !== "none") request.drops++;
    if (error.written === "all") {
      request.isInDoubt = true;
      request.ticksToSend = TICKS_TO_REPLY;
    }
    if (request.drops <= MOST_RESENDS && (!request.isInDoubt || mayResend(request))) {
      // By then the other commands of that socket have come back too, so they keep their order.
      void Promise.resolve().then(() => this.#connect());
      return;
    }
    const message = `The connection to Redis at ${this.#address} was lost ${explainFailure(this.#lastFailure)}`;
    this.#fail(request, message, error, request.drops > MOST_RESENDS ? Dropped : RedisError);
  }

  #onRefused(request: Request, client: Client, error: Error): void {
    if (!this.#requests.has(request)) return;
    request.sentOn = undefined;
    // NOAUTH after the handshake means that the login has expired.
    if (!isTransient(error, this.migrationGuard !== undefined) && !error.message.startsWith("NOAUTH")) {
      this.#fail(request, explainRefusal(this.#address!, error, request.command), error);
      return;
    }
    // After a failover the same name may lead to another server.
    this.#noteTrouble(error.message);
    this.#retire(client);
    setTimeout(() => void this.#connect(), RECONNECT_MS).unref();
  }

  /** Sends nothing more on a socket. What is under way gets its own reply, unless it could block for long. */
  #retire(client: Client): void {
    if (this.#ready !== client) return;
    this.#ready = undefined;
    if ([...this.#requests].some(({ sentOn, options }) => sentOn === client && options?.blockMs))
      client.destroy();
    else void Promise.resolve(this.#replicas.get(client)?.idle).then(() => client.end());
  }

  /** Writes the commands that wait, on a new socket if there is none. */
  async #connect(): Promise<void> {
    if (this.#opening.state !== "idle") return;
    this.#opening = { state: "connecting" };
    while (!this.#ready?.isOpen && this.#unsent().length > 0) {
      try {
        this.#ready = await this.#open();
      } catch (thrown) {
        const error = toError(thrown);
        if (error instanceof ConfigError) {
          for (const request of this.#unsent()) this.#fail(request, error.message, error);
        } else if (error instanceof ErrorReply && !isTransient(error, false)) {
          for (const request of this.#unsent())
            this.#fail(request, explainRefusal(this.#address!, error, request.command));
        } else {
          this.#noteTrouble(error.message || String((error as NodeJS.ErrnoException).code));
          await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS).unref());
        }
      }
    }
    this.#opening = { state: "idle" };
    if (this.#ready === undefined || this.#ready === this.#check?.client) return;
    for (const request of this.#unsent()) this.#write(request, this.#ready);
  }

  async #open(): Promise<Client | undefined> {
    let primary: Primary;
    try {
      primary = await this.#locate(this.isTroubled);
    } catch (error) {
      this.#address = undefined;
      throw error;
    }
    if (this.isIdle) return undefined;
    this.#address = addressOf(primary);
    const handshake = new Handshake(primary);
    this.#opening = { state: "handshaking", handshake, since: this.#tick };
    const client = await handshake.done.finally(() => (this.#opening = { state: "connecting" }));
    const { epoch } = primary;
    if (epoch?.aborted) {
      client.destroy();
      return undefined;
    }
    // The handshake's bytes must not extend the deadlines of the commands that wait.
    client.takeProgress();
    const leave = (): void => this.#retire(client);
    epoch?.addEventListener("abort", leave);
    void client.closed.then(() => {
      epoch?.removeEventListener("abort", leave);
      this.#drop(client);
    });
    if (primary.waitForReplica) this.#replicas.set(client, new Replicas(client, primary));
    for (const [channel, listener] of this.#subscriptions) this.#listen(client, channel, listener);
    return client;
  }

  #onTick(): void {
    this.#tick++;
    // A handshake has a deadline of its own: cut off whenever a command gave up, a slow one would never end.
    if (this.#opening.state === "handshaking") {
      const { handshake, since } = this.#opening;
      if (this.#tick - since >= TICKS_TO_SHAKE_HANDS || this.isIdle) handshake.abort();
    }
    if (this.isIdle) {
      clearInterval(this.#clock);
      this.#clock = undefined;
    }
    if (this.#check !== undefined && this.#tick - this.#check.since >= TICKS_TO_PONG) {
      this.isTroubled = true;
      this.#drop(this.#check.client, "no answer");
    }
    const moved = new Map<Client, boolean>();
    for (const request of this.#requests) {
      const { sentOn, options } = request;
      if (sentOn === undefined) {
        if (this.#tick - request.since >= request.ticksToSend) this.#giveUp(request);
        continue;
      }
      if (!moved.has(sentOn)) moved.set(sentOn, sentOn.takeProgress());
      // The progress may have come just after the last tick.
      if (moved.get(sentOn)) request.since = Math.max(request.since, this.#tick - 1);
      if (this.#tick - request.since >= TICKS_TO_REPLY + (options?.blockMs ?? 0) / TICK_MS) {
        this.#lastFailure = "no answer";
        this.#giveUp(request);
        this.#drop(sentOn, "no answer");
      }
    }
  }

  #noteTrouble(failure: string): void {
    this.#lastFailure = failure.trim();
    this.isTroubled = true;
    this.onTrouble(this.#unreachable());
    for (const request of this.#unsent()) if (request.options?.failFast) this.#giveUp(request);
  }

  #unreachable(withAdvice = false): string {
    const subject = this.#address === undefined ? "Redis" : `Redis at ${this.#address}`;
    return `${subject} is unreachable ${explainFailure(this.#lastFailure, withAdvice)}`;
  }

  #giveUp(request: Request): void {
    if (request.sentOn !== undefined || request.isInDoubt) {
      return this.#lose(
        request,
        `Redis at ${this.#address} did not reply ${explainFailure(this.#lastFailure)}`,
      );
    }
    this.isTroubled = true;
    this.#fail(request, this.#unreachable(!request.options?.background), undefined, Unreached);
  }

  #lose(request: Request, message: string): void {
    this.isTroubled = true;
    this.#fail(request, message);
  }

  #succeed(request: Request, reply: unknown): void {
    this.isTroubled = false;
    this.#forget(request);
    request.resolve(reply);
  }

  #fail(request: Request, message: string, cause?: Error, Kind = RedisError): void {
    this.#forget(request);
    request.reject(new Kind(message, request.sentOn !== undefined || request.isInDoubt, cause && { cause }));
  }

  #forget(request: Request): void {
    if (this.#requests.delete(request) && !request.options?.background && --this.#awaited === 0)
      this.#clock?.unref();
  }

  #unsent(): Request[] {
    return [...this.#requests].filter((request) => request.sentOn === undefined);
  }

  #drop(client: Client | undefined, reason = "the connection was closed"): void {
    if (this.#ready === client) this.#ready = undefined;
    client?.destroy(new Error(reason));
  }
}
