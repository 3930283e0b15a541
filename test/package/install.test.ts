import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, describe, expect } from "vitest";
import { eventually, eventuallyLength, ROOT, test } from "../support/index.ts";
import { Sandbox } from "../support/sandbox.ts";
import { expectSameMeaning } from "./corpus.ts";
import { runNestExample } from "./nest-example.ts";
import { RECIPES, runRecipe } from "./outbox-recipes.ts";
import { NODE_PACKAGE, OUTSIDE_NPM, run, tool } from "./tools.ts";
import { followTutorial } from "./tutorial.ts";

const INSTALL_TIMEOUT_MS = 240_000;

/** Packing builds, so it is done on a copy: other tests are running from this checkout's dist/. */
function copyCheckout(sandbox: Sandbox) {
  const copy = join(sandbox.dir, "checkout");
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
  });
  for (const file of listing.toString().split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(copy, file));
  }
  return copy;
}

async function pack(sandbox: Sandbox) {
  const copy = copyCheckout(sandbox);
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  await run(sandbox, copy, "npm", "pack");
  return join(
    copy,
    readdirSync(copy).find((name) => name.endsWith(".tgz"))!,
  );
}

const shared = new Sandbox();
afterAll(() => shared.dispose());
let packed: Promise<string> | undefined;
const tarball = () => (packed ??= pack(shared));

let installed: Promise<string> | undefined;
/** A project with the packed package installed. Tests add folders of their own to it. */
const project = () =>
  (installed ??= tarball().then(async (file) => {
    const cwd = dirname(shared.write("project/package.json", "{}"));
    await run(shared, cwd, "npm", "install", file);
    return cwd;
  }));

/** Gives the test's own directory the installed project's packages. */
async function install(sandbox: Sandbox) {
  symlinkSync(join(await project(), "node_modules"), join(sandbox.dir, "node_modules"));
}

const installFrom = {
  "npm pack": install,
  async "a git URL"(sandbox: Sandbox) {
    const copy = copyCheckout(sandbox);
    const settings = [
      "-c",
      "user.name=test",
      "-c",
      "user.email=test@example.com",
      "-c",
      "commit.gpgsign=false",
    ];
    for (const args of [["init"], ["add", "."], ["commit", "-m", "Copy"]])
      await run(sandbox, copy, "git", ...settings, ...args);
    await run(sandbox, sandbox.dir, "npm", "install", `git+${pathToFileURL(copy).href}`);
  },
};

const RUN_A_JOB = `
  const tq = new Tandem({ logLevel: "warn" });
  const started = new Promise((perform) => tq.job("Job", { perform: (job, word) => perform(word) }).performAsync("hello"));
  startWorker(tq).then(async (worker) => {
    console.log(await started);
    await worker.stop();
  });`;

// Each builds the package, which takes too long while this file's other installs compete for the cores.
describe.for(["npm pack", "a git URL"] as const)("installed from %s", { concurrent: false }, (source) => {
  test(
    "it runs a job through import, require and the CLI",
    { timeout: INSTALL_TIMEOUT_MS },
    async ({ sandbox, redis }) => {
      const options = { env: { REDIS_URL: redis.url } };
      sandbox.write("package.json", "{}");
      await installFrom[source](sandbox);

      const programs = {
        "main.mjs": `import { Tandem } from "tandemq"; import { startWorker } from "tandemq/worker";`,
        "main.cjs": `const { Tandem } = require("tandemq"); const { startWorker } = require("tandemq/worker");`,
      };
      for (const [name, imports] of Object.entries(programs)) {
        const program = sandbox.write(name, imports + RUN_A_JOB);
        expect(await sandbox.node([program], options).succeeded()).toBe("hello\n");
      }

      sandbox.write(
        "jobs.ts",
        `import { Tandem } from "tandemq";
      const tq: Tandem = new Tandem();
      export default tq;
      void tq.job("Job", { perform() {} }).performAsync();`,
      );
      const worker = sandbox.spawn(
        join(sandbox.dir, "node_modules/.bin/tandemq"),
        ["work", "-r", "./jobs.ts"],
        options,
      );
      expect(await worker.waitForLog("done")).toMatchObject({ class: "Job" });
    },
  );
});

const SLOW = { timeout: INSTALL_TIMEOUT_MS };
const REQUIRE_ALL = `const { Tandem } = require("tandemq"); const { startWorker } = require("tandemq/worker");
  for (const path of ["admin", "web", "testing", "postgres"]) require("tandemq/" + path);`;

test("publint and attw find no fault in the packed package", SLOW, async ({ sandbox }) => {
  await run(sandbox, ROOT, "node_modules/.bin/publint", "--strict", await tarball());
  await run(sandbox, ROOT, "node_modules/.bin/attw", await tarball());
});

test("the tutorial works as it is written, and its files compile", SLOW, async ({ sandbox, redis }) => {
  await followTutorial(sandbox, await tarball(), redis);

  // It has installed no types of Node's, and this names none.
  const compilerOptions = { strict: true, module: "nodenext", noEmit: true };
  sandbox.write("app/tsconfig.json", JSON.stringify({ compilerOptions }));
  await run(sandbox, ROOT, "node_modules/.bin/tsc", "-p", join(sandbox.dir, "app"));
});

test.for(["22.11.0", "24", "26"])(
  "Node %s requires the package, and gives TypeScript its meaning",
  SLOW,
  async (version, { sandbox, redis }) => {
    const node = await tool(sandbox, `${NODE_PACKAGE}@${version}`, "node");
    const cli = join(await project(), "node_modules/tandemq/dist/cli/main.js");
    const program = shared.write(`project/${version}.cjs`, REQUIRE_ALL + RUN_A_JOB);

    expect(await sandbox.spawn(node, [program], { env: { REDIS_URL: redis.url } }).succeeded()).toBe(
      "hello\n",
    );
    await expectSameMeaning(sandbox, "ES modules with legacy decorators", { node, cli, folder: "esm" });
    await expectSameMeaning(sandbox, "CommonJS with standard decorators", { node, cli, folder: "cjs" });
  },
);

test(
  "Jest, with no configuration, runs jobs on the test kit and on a worker",
  SLOW,
  async ({ sandbox, redis }) => {
    await install(sandbox);
    sandbox.write("package.json", "{}");
    sandbox.write(
      "jobs.test.js",
      `${REQUIRE_ALL}
    test("kit", async () => {
      const tq = new Tandem();
      const perform = jest.fn();
      const kit = require("tandemq/testing").fake(tq);
      await tq.job("Job", { perform }).performAsync({ ids: [1] });
      await kit.drain();
      expect(perform.mock.calls[0][1]).toEqual({ ids: [1] });
    });
    test("worker", async () => {
      const tq = new Tandem({ logLevel: "warn" });
      const Job = tq.job("Job", { keepResult: "1m", perform: async (job, { n }) => ({ n: n + 1 }) });
      const worker = await startWorker(tq, { health: { port: 0 } });
      expect(await tq.result(await Job.performAsync({ n: 1 }))).toEqual({ n: 2 });
      await worker.stop();
      await tq.close();
    }, 60_000);`,
    );
    const jest = sandbox.node([await tool(sandbox, "jest@30", "jest"), "--no-cache"], {
      env: { REDIS_URL: redis.url },
    });

    expect(await jest.succeeded()).toMatch(/2 passed, 2 total/);
  },
);

test(
  "a worker from a second copy of the package runs cron and limits, and so does its test kit",
  SLOW,
  async ({ sandbox, redis }) => {
    // The app has this checkout, with a Redis client of its own.
    sandbox.linkPackage();
    const jobs = sandbox.write(
      "jobs.cjs",
      `const tq = (module.exports = new (require("tandemq").Tandem)());
    tq.cron("often", "* * * * * *", tq.job("Tick", { perform() {} }).with());
    let running = 0;
    const Limited = tq.job("Limited", { limit: { concurrency: 1 }, async perform(job) {
      job.log.info({ running: ++running }, "limited");
      await new Promise((done) => setTimeout(done, 20));
      running--;
    } });
    for (let n = 0; n < 3; n++) Limited.performAsync();`,
    );
    const cli = join(await project(), "node_modules/.bin/tandemq");
    const worker = sandbox.node([cli, "work", "-r", jobs], { env: { REDIS_URL: redis.url } });

    await worker.waitForLog({ msg: "done", class: "Tick" });
    await worker.waitForLog({ msg: "done", class: "Limited" }, 3);
    expect(worker.logged("limited").map(({ running }) => running)).toEqual([1, 1, 1]);
    expect(worker.logged({ level: /warn|error/ })).toEqual([]);

    const kitTest = `const tq = new (require("tandemq").Tandem)();
    const kit = require(process.argv[1]).fake(tq, { cron: true });
    const Limited = tq.job("Limited", { limit: { rate: { count: 2, per: "1d" } }, perform() {} });
    tq.cron("often", "* * * * *", Limited.with());
    kit.advance("5m").then((runs) => console.log(runs + " runs"));`;
    const kit = join(await project(), "node_modules/tandemq/dist/testing/index.js");
    expect(await sandbox.node(["--input-type=commonjs", "-e", kitTest, kit]).succeeded()).toBe("2 runs\n");
  },
);

test.for([
  ["npx", undefined, ["--no"]],
  ["pnpm", "pnpm@10", ["exec"]],
  ["yarn", "@yarnpkg/cli-dist@4", []],
] as const)(
  "under %s a TypeScript worker runs a job, and stops on SIGTERM",
  SLOW,
  async ([name, from, args], { sandbox, redis }) => {
    const launcher = from === undefined ? name : await tool(sandbox, from, name);
    sandbox.write("package.json", '{ "type": "module" }');
    if (from === undefined) await install(sandbox);
    else await run(sandbox, sandbox.dir, launcher, "add", `tandemq@file:${await tarball()}`);
    sandbox.write("word.cts", 'export const word: string = "hello";');
    sandbox.write(
      "jobs.ts",
      `import { Tandem } from "tandemq";
      import { word } from "./word.cjs";
      export const tq: Tandem = new Tandem();
      void tq.job("Job", { perform: (job) => job.log.info({ pnp: "pnp" in process.versions }, word) }).performAsync();`,
    );
    const launched = sandbox.spawn(launcher, [...args, "tandemq", "work"], {
      env: { ...OUTSIDE_NPM, REDIS_URL: redis.url },
    });
    const { pnp, pid } = await launched.waitForLog("hello");
    let hasEnded = false;
    sandbox.defer(() => hasEnded || process.kill(pid, "SIGKILL"));
    await eventuallyLength(() => redis.client.sMembers("processes"), 1);

    launched.signal("SIGTERM");
    // The output closes only when the worker, too, has ended.
    void launched.exited.then(() => (hasEnded = true));
    await eventually(() => hasEnded);
    expect(await redis.client.sMembers("processes")).toEqual([]);
    expect(pnp).toBe(name === "yarn");
  },
);

test(
  "the packed package runs a flow whose children are on a thread and gathered",
  SLOW,
  async ({ sandbox, redis }) => {
    await install(sandbox);
    sandbox.write("package.json", '{ "type": "module" }');
    sandbox.write(
      "jobs.ts",
      `import { isMainThread } from "node:worker_threads";
    import { type GatheredJob, Tandem } from "tandemq";
    export const tq: Tandem = new Tandem();
    const calls: number[] = [];
    const Threaded = tq.job("Threaded", { thread: true, perform: () => isMainThread });
    const Gathered = tq.job("Gathered", {
      gather: { size: 3, wait: "1h" },
      performMany: (jobs: GatheredJob<[]>[]) => calls.push(jobs.length),
    });
    tq.job("Flow", {
      async perform(job) {
        await Promise.all(["a", "b", "c"].map((name) => job.call(name, Gathered.with())));
        job.log.info({ calls, isMainThread: await job.call("threaded", Threaded.with()) }, "flowed");
      },
    });`,
    );
    await redis.client.lPush("queue:default", JSON.stringify({ class: "Flow", args: [], jid: "flow" }));
    const worker = sandbox.spawn(join(sandbox.dir, "node_modules/.bin/tandemq"), ["work"], {
      env: { REDIS_URL: redis.url },
    });

    expect(await worker.waitForLog("flowed")).toMatchObject({ calls: [3], isMainThread: false });
  },
);

/** Gives the test a copy of the installed packages, to which it can add others. */
async function installCopy(sandbox: Sandbox) {
  await run(sandbox, sandbox.dir, "cp", "-R", join(await project(), "node_modules"), ".");
}

test.for(Object.keys(RECIPES) as (keyof typeof RECIPES)[])(
  "the outbox's recipe for %s enqueues only what commits",
  SLOW,
  async (name, { sandbox, redis }) => {
    await installCopy(sandbox);
    await runRecipe(sandbox, name, redis.url);
    expect(await redis.client.lLen("queue:default")).toBe(1);
  },
);

test.for([11, 12])(
  "the Nest example passes its test and runs, on Nest %s",
  SLOW,
  async (version, { sandbox, redis }) => {
    await installCopy(sandbox);
    await runNestExample(sandbox, version, redis.url);
  },
);
