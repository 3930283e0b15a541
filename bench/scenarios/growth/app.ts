import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Tandem } from "tandemq";
import { Admin } from "tandemq/admin";
import { dashboard } from "tandemq/web";
import { startWorker, type Worker, type WorkerOptions } from "tandemq/worker";
import { confirm } from "../admin.ts";

const CLI = fileURLToPath(new URL("cli/main.js", import.meta.resolve("tandemq")));

/** A user's app, with each of the interfaces through which it can be driven. */
export class App {
  readonly tq: Tandem;
  readonly admin: Admin;
  /** For jobs to count their runs in. */
  runs = 0;
  readonly url: string;
  readonly #deferred: (() => Promise<unknown>)[] = [];
  #worker: Worker | undefined;

  constructor(url: string) {
    this.url = url;
    this.tq = new Tandem({
      redis: url,
      logLevel: "error",
      encryptionKeys: [randomBytes(32).toString("base64")],
    });
    this.admin = new Admin(this.tq);
  }

  async work(options: WorkerOptions = {}): Promise<void> {
    this.#worker = await startWorker(this.tq, { shutdownTimeout: "0s", ...options });
  }

  async until(isDone: () => boolean | Promise<boolean>): Promise<void> {
    while (!(await isDone())) await sleep(1);
  }

  async cli(args: string[], lines: number): Promise<void> {
    const options = { env: { ...process.env, REDIS_URL: this.url }, maxBuffer: Infinity };
    const { stdout } = await promisify(execFile)(process.execPath, [CLI, ...args, "--json"], options);
    confirm(`Lines of tandemq ${args.join(" ")}`, stdout.trimEnd().split("\n").length, lines);
  }

  /** With `toTheEnd`, it follows a long search as the page's own script does. */
  async page(path: string, text: string, toTheEnd = false): Promise<void> {
    const headers = { accept: toTheEnd ? "application/x-ndjson" : "text/html" };
    const response = await dashboard(this.tq, { authorize: () => true })(
      new Request(`http://localhost${path}`, { headers }),
    );
    confirm(`${path} has "${text}"`, (await response.text()).includes(text), true);
  }

  /** Has something that a case has started ended with the app. */
  defer(end: () => Promise<unknown>): void {
    this.#deferred.push(end);
  }

  async close(): Promise<void> {
    await this.#worker?.stop();
    await this.tq.close();
    for (const end of this.#deferred.splice(0)) await end();
  }
}
