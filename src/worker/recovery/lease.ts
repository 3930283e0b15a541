/**
 * The main thread's handle on the lease thread, and the messages between the two. While a process's lease lasts, no
 * other takes its jobs.
 */
import { isMainThread, Worker as Thread } from "node:worker_threads";
import { deferred } from "../../base/async.ts";
import { type CopiedSettings, shareSettings } from "../../store/connection/handover.ts";
import type { LuaCall } from "../../store/scripts/lua.ts";
import type { ScriptRequest } from "../../store/scripts/request.ts";
import type { Environment } from "../environment.ts";
import { notifiedQueues } from "../fetching/waker.ts";
import { DEFAULT_POLL_MS } from "../options.ts";

const FINAL_FLUSH_TIMEOUT_MS = 1500;

export interface LeaseThreadData {
  storeSettings: CopiedSettings;
  identity: string;
  leaseMs: number;
  /** How long it may go between renewals while it holds no job, if the user has asked for few commands. */
  idleMs: number;
  /** The queues whose pushes it listens for. */
  notifiedQueues: string[];
  /** That of the process's `SharedClaims`. */
  memory: Int32Array;
  /** That of its `LeaseClock`s. */
  clockMemory: BigInt64Array;
  /** That of its `LoopMonitor`. Absent if the worker is not on the main thread, the only one that can be sampled. */
  monitorMemory: Int32Array | undefined;
}

/** What the thread has to tell of a partition. */
export type PartitionMessage = { partition: number } & (
  | {
      kind: "renewed";
      isHolding: boolean;
      /** The processes whose leases have run out. */
      expired: string[];
    }
  | { kind: "failed"; reason: string }
  | { kind: "fault"; reason: string }
  | { kind: "notification"; message: string }
);

export type LeaseMessage = PartitionMessage | { kind: "ready" };

/** The process's last moves, by partition. The thread sets `done` when it has made them and ended the lease. */
export interface FinalFlush {
  requests: { call: LuaCall; request: ScriptRequest }[][];
  done: Int32Array;
}

export class Lease {
  /** Resolves once the thread is running. */
  readonly ready: Promise<void>;
  readonly #thread: Thread;

  constructor(
    { runtime, identity, settings }: Environment,
    memory: Int32Array,
    clockMemory: BigInt64Array,
    monitorMemory: Int32Array,
    onMessage: (message: PartitionMessage) => void,
    onFailure: (error: Error) => void,
  ) {
    const storeSettings = shareSettings(runtime.config.storeSettings);
    const thread = (this.#thread = new Thread(new URL("./lease-thread.js", import.meta.url), {
      workerData: {
        storeSettings,
        identity,
        leaseMs: settings.leaseMs,
        idleMs: settings.pollMs > DEFAULT_POLL_MS ? settings.pollMs : 0,
        notifiedQueues: notifiedQueues(settings.capsules),
        memory,
        clockMemory,
        monitorMemory: isMainThread ? monitorMemory : undefined,
      } satisfies LeaseThreadData,
      transferList: [storeSettings.port],
      // The app's preloaded modules have no business in this thread.
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: "" },
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    }));
    const started = deferred();
    this.ready = started.promise.then(() => thread.on("error", onFailure).unref());
    thread.on("error", started.reject);
    thread.on("message", (message: LeaseMessage) =>
      message.kind === "ready" ? started.resolve() : onMessage(message),
    );
  }

  /** Has the thread pass on the notifications of pushes to one more queue. */
  listen(queue: string): void {
    this.#thread.postMessage(queue);
  }

  /** Stops renewing. The lease itself stays until it is ended or expires. */
  async stop(): Promise<void> {
    await this.#thread.terminate();
  }

  /** Makes the moves and ends the lease with the main thread frozen, so that no job takes a step meanwhile. */
  finalFlush(requests: FinalFlush["requests"]): void {
    const done = new Int32Array(new SharedArrayBuffer(4));
    this.#thread.postMessage({ requests, done } satisfies FinalFlush);
    Atomics.wait(done, 0, 0, FINAL_FLUSH_TIMEOUT_MS);
  }
}
