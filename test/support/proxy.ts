import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Frames, wordsOf } from "./resp.ts";
import type { Sandbox } from "./sandbox.ts";

/**
 * Picks commands by their words, as in `LPUSH queue:default {...}` or `EVALSHA sha 2 key key arg`. A string
 * need only be part of them. Only `loseReply` knows the reply.
 */
export type Match = string | RegExp | ((command: string, reply: string) => boolean);

type Trap = { match: Match; spring: (link: Link, frame: Buffer) => void; once: boolean };

const TOO_LARGE = "ERR max request size exceeded";

/** Stands between clients and a Redis, and fails as networks do. Give `url` to whatever should suffer. */
export class FaultProxy {
  readonly url: string;
  /** Added to every reply. */
  delayMs = 0;
  /** The speed of each connection, in each direction. 100 Mbit/s is 12,500,000. */
  bytesPerSecond = Infinity;
  /** A command with more arguments gets an error and a closed connection. */
  maxArguments = Infinity;
  /** A longer command or reply is replaced by an error. */
  maxRequestBytes = Infinity;
  /** How many commands and replies were past those two limits. */
  oversized = 0;
  /** How many commands clients have sent. */
  commands = 0;
  /** Changes the reply to a command, as for the addresses that Sentinel and Cluster announce. */
  rewriteReply: ((reply: Buffer, command: Buffer) => Buffer) | undefined;
  /** What becomes of new connections: they work, are closed at once, or stay open and are never answered. */
  newConnections: "pass" | "refuse" | "ignore" = "pass";
  /** How many connections clients have made. */
  accepted = 0;
  readonly traps = { command: new Set<Trap>(), reply: new Set<Trap>() };
  readonly #links = new Set<Link>();

  private constructor(port: number) {
    this.url = `redis://127.0.0.1:${port}`;
  }

  static async start(sandbox: Sandbox, redis: { port: number }) {
    const port = await sandbox.port();
    const proxy = new FaultProxy(port);
    const server = createServer({ noDelay: true }, (client) => proxy.#accept(client, redis.port));
    await once(server.listen(port, "127.0.0.1"), "listening");
    sandbox.defer(() => {
      server.close();
      for (const link of proxy.#links) link.close();
    });
    return proxy;
  }

  /** Applies the limits of ElastiCache Serverless and of Upstash together. */
  limitLikeHosts() {
    this.maxArguments = 3999;
    this.maxRequestBytes = 10_000_000;
  }

  /** How many connections are open now. */
  get open() {
    return this.#links.size;
  }

  /** Cuts the connection in place of the next matching command, which Redis never sees. */
  loseCommand(match: Match) {
    return this.#trapOnce("command", match, (link) => link.close());
  }

  /** Lets Redis carry out the next matching command, and cuts the connection in place of its reply. */
  loseReply(match: Match) {
    return this.#trapOnce("reply", match, (link) => link.close());
  }

  /** Keeps back the reply to the next matching command, and those behind it. Gives a function that lets them go. */
  holdReply(match: Match) {
    return this.#trapOnce("reply", match, (link, frame) => link.delay(frame));
  }

  /**
   * Cuts the client off as it sends the next matching command, and keeps that. Gives a function that delivers
   * it late, and resolves once Redis has dealt with it. A script that Redis does not know yet does nothing.
   */
  holdCommand(match: Match) {
    return this.#trapOnce("command", match, (link, frame) => link.holdBack(frame));
  }

  /** Silences every connection that sends a matching command, until the function that it gives is called. */
  silenceSenders(match: Match) {
    const trap = { match, spring: (link: Link) => link.silence(), once: false };
    this.traps.command.add(trap);
    return () => void this.traps.command.delete(trap);
  }

  /** Forgets the faults that have yet to strike. */
  disarm() {
    for (const traps of Object.values(this.traps)) traps.clear();
  }

  /** Closes every connection. */
  cut() {
    for (const link of this.#links) if (!link.isHolding) link.close();
  }

  /** Drops all traffic of the present connections, for good, and leaves their sockets open. */
  silence() {
    for (const link of this.#links) link.silence();
  }

  #trapOnce<T>(side: "command" | "reply", match: Match, spring: (link: Link, frame: Buffer) => T) {
    return new Promise<T>((resolve) => {
      this.traps[side].add({ match, once: true, spring: (link, frame) => resolve(spring(link, frame)) });
    });
  }

  #accept(client: Socket, port: number) {
    this.accepted++;
    if (this.newConnections === "refuse") return void client.destroy();
    const link = new Link(this, client, connect({ port, host: "127.0.0.1", noDelay: true }));
    if (this.newConnections === "ignore") link.silence();
    this.#links.add(link);
    void link.closed.then(() => this.#links.delete(link));
  }
}

/** Keeps one direction of a connection to a speed. */
class Throttle {
  #freeAt = 0;

  /** Gives how long to wait after sending this much. A few milliseconds are carried over, not waited. */
  take(bytes: number, bytesPerSecond: number) {
    const now = performance.now();
    this.#freeAt = Math.max(this.#freeAt, now - 20) + (1000 * bytes) / bytesPerSecond;
    return this.#freeAt > now + 2 ? this.#freeAt - now : 0;
  }
}

/** One client's connection, and its twin to Redis. */
class Link {
  readonly closed: Promise<unknown>;
  isHolding = false;
  readonly #proxy: FaultProxy;
  readonly #client: Socket;
  readonly #server: Socket;
  readonly #unanswered: Buffer[] = [];
  readonly #upstream = new Throttle();
  readonly #downstream = new Throttle();
  #isSilent = false;
  #lastReply: Promise<unknown> = Promise.resolve();

  constructor(proxy: FaultProxy, client: Socket, server: Socket) {
    [this.#proxy, this.#client, this.#server] = [proxy, client, server];
    const [commands, replies] = [new Frames(), new Frames()];
    client.on("data", (chunk: Buffer) => {
      commands.add(chunk).forEach((frame) => this.#onCommand(frame));
      const waitMs = this.#upstream.take(chunk.length, proxy.bytesPerSecond);
      if (waitMs === 0) return;
      client.pause();
      setTimeout(() => client.resume(), waitMs);
    });
    server.on("data", (chunk: Buffer) => replies.add(chunk).forEach((frame) => this.#onReply(frame)));
    client.on("close", () => this.isHolding || server.end());
    server.on("close", () => void this.#lastReply.then(() => this.#isSilent || client.destroySoon()));
    const closings = [client, server].map(
      (socket) => new Promise((resolve) => socket.on("error", () => {}).on("close", resolve)),
    );
    this.closed = Promise.all(closings);
  }

  silence() {
    this.#isSilent = true;
  }

  close() {
    this.silence();
    this.#client.destroy();
    this.#server.destroy();
  }

  holdBack(command: Buffer) {
    this.isHolding = true;
    this.silence();
    this.#client.destroy();
    return async () => {
      this.#server.end(command);
      await this.closed;
    };
  }

  delay(reply: Buffer) {
    let release!: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    this.#lastReply = this.#lastReply.then(() => released).then(() => this.#deliver(reply));
    return release;
  }

  #onCommand(command: Buffer) {
    const proxy = this.#proxy;
    proxy.commands++;
    if (this.#isSilent || this.#server.writableEnded || this.#springs(proxy.traps.command, command)) return;
    if (Number.parseInt(command.toString("latin1", 1, 12)) > proxy.maxArguments) {
      this.#refuse(command, "ERR Protocol error: invalid multibulk length");
      this.#server.end();
      return this.#client.removeAllListeners("data");
    }
    if (command.length > proxy.maxRequestBytes) return this.#refuse(command, TOO_LARGE);
    // Redis confirms these with pushes, not replies.
    if (!/^\*\d+\r\n\$\d+\r\n\w*subscribe\r/i.test(command.toString("latin1", 0, 32))) {
      this.#unanswered.push(command);
    }
    this.#server.write(command);
  }

  /** Redis gives the error, so that it keeps its place among the replies. */
  #refuse(command: Buffer, error: string) {
    this.#proxy.oversized++;
    this.#unanswered.push(command);
    this.#server.write(`EVAL "return redis.error_reply('${error}')" 0\r\n`);
  }

  #onReply(reply: Buffer) {
    if (this.#isSilent) return;
    if (reply.length > this.#proxy.maxRequestBytes) {
      this.#proxy.oversized++;
      reply = Buffer.from(`-${TOO_LARGE}\r\n`);
    }
    const start = reply.toString("latin1", 0, 9);
    const command = start.startsWith(">") ? undefined : this.#unanswered.shift();
    if (command && start !== "-NOSCRIPT" && this.#springs(this.#proxy.traps.reply, command, reply)) return;
    if (command) reply = this.#proxy.rewriteReply?.(reply, command) ?? reply;
    const due = this.#proxy.delayMs > 0 && sleep(this.#proxy.delayMs);
    this.#lastReply = this.#lastReply.then(() => due).then(() => this.#deliver(reply));
  }

  /** On a slow link the replies behind this one stay in Redis meanwhile, as they would. */
  async #deliver(reply: Buffer) {
    const speed = this.#proxy.bytesPerSecond;
    const length = speed === Infinity ? reply.length : 1 << 16;
    for (let at = 0; at < reply.length && !this.#isSilent; at += length) {
      const piece = reply.subarray(at, at + length);
      this.#client.write(piece);
      const waitMs = this.#downstream.take(piece.length, speed);
      if (waitMs === 0) continue;
      this.#server.pause();
      await sleep(waitMs);
    }
    this.#server.resume();
  }

  #springs(traps: Set<Trap>, command: Buffer, reply?: Buffer) {
    if (traps.size === 0) return false;
    const words = wordsOf(command);
    const trap = [...traps].find(({ match }) => {
      if (typeof match === "function") return match(words, reply ? wordsOf(reply) : "");
      return typeof match === "string" ? words.includes(match) : match.test(words);
    });
    if (trap?.once) traps.delete(trap);
    trap?.spring(this, reply ?? command);
    return trap !== undefined;
  }
}
