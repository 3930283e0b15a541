import { Admin } from "tandemq/admin";
import { dashboard } from "tandemq/web";
import { describe, expect } from "vitest";
import {
  eventually,
  eventuallyLength,
  eventuallyPasses,
  inspector,
  startRedis,
  Store,
  test,
} from "../support/index.ts";
import { Load } from "./load.ts";
import { certificate, replicated, startSentinel, startSentinels } from "./servers.ts";

describe("with Sentinel", () => {
  test.for(["SIGKILL", "SIGSTOP"] as const)(
    "%s to the primary under load loses no accepted job, and everything follows",
    async (signal, { app, sandbox }) => {
      const { primary, replicas, toAll, redis } = await startSentinels(sandbox, 1);
      const load = new Load(app, { redis });
      const pages = dashboard(app.tandem({ redis }), { authorize: () => true });
      const queuesPage = () => pages(new Request("http://localhost/queues"));
      await load.worker();
      await load.start((stop) => sandbox.defer(stop));
      await queuesPage();

      primary.signal(signal);
      await toAll("SENTINEL", "SET", "jobs", "down-after-milliseconds", "1000");
      await eventually(async () => (await replicas[0]!.client.role())?.role === "master");
      await toAll("SENTINEL", "SET", "jobs", "down-after-milliseconds", "30000");
      await load.progress();

      await load.audit();
      expect(await (await queuesPage()).text()).toContain("kept");
    },
  );

  // The old primary takes writes for some seconds more, and for a moment its other replica confirms them.
  test.for([
    ["hears the sentinels' events", "allchannels", 1],
    ["may not hear them", "resetchannels", 1],
    ["may not hear them, and there are two replicas", "resetchannels", 2],
  ] as const)(
    "a healthy primary replaced under load loses none when the app %s",
    async ([, channels, count], { app, sandbox }) => {
      const { primary, sentinels, toAll, redis } = await startSentinels(sandbox, count);
      await toAll("ACL", "SETUSER", "app", "on", ">pw", "+@all", channels);
      const urls = redis.sentinels.map((url) => url.replace("//", "//app:pw@"));
      const load = new Load(app, { redis: { ...redis, sentinels: urls } });
      await load.worker();
      await load.start((stop) => sandbox.defer(stop));

      await eventuallyPasses(() => sentinels[2]!.client.sendCommand(["SENTINEL", "FAILOVER", "jobs"]));
      await sentinels[2]!.server.waitForOutput(/\+switch-master/);
      await load.progress();

      await load.audit();
      // Sentinel would cut them off too, but only when it demotes the server.
      await eventuallyPasses(async () => {
        const clients = await primary.client.clientList();
        expect(clients.filter(({ cmd }) => /^(evalsha|blmove|lpush|role)$/.test(cmd))).toEqual([]);
      });
    },
  );

  test("a slow write is not accepted by a primary whose new replica has been promoted", async ({
    app,
    sandbox,
  }) => {
    const { primary, replicas, sentinels, toAll, redis } = await startSentinels(sandbox, 1);
    const replica = replicas[0]!;
    await toAll("SENTINEL", "DEBUG", "info-period", "200", "ping-period", "200");
    const Job = app.tandem({ redis }).remote("Job");
    // So the producer never sees the replica: it comes and goes between two writes.
    await replica.client.replicaOf("127.0.0.1", await sandbox.port());
    await eventuallyPasses(async () => expect(await primary.client.role()).toMatchObject({ replicas: [] }));
    await Job.performIn("1h");
    await replica.client.replicaOf("127.0.0.1", primary.port);
    await replicated(primary, 1);

    await primary.client.sendCommand(["CLIENT", "PAUSE", "60000", "WRITE"]);
    const outcome = Job.performIn("1h").catch((error: unknown) => error);
    await eventuallyPasses(() => sentinels[0]!.client.sendCommand(["SENTINEL", "FAILOVER", "jobs"]));
    await sentinels[0]!.server.waitForOutput(/\+promoted-slave/);
    await primary.client.sendCommand(["CLIENT", "UNPAUSE"]);

    expect(await outcome).toMatchObject({ name: "EnqueueError", mayBeStored: true });
    expect(await replica.client.zCard("schedule")).toBe(1);
  });

  test("one sentinel is enough, and with none a known primary is still used", async ({ app, sandbox }) => {
    const { primary, sentinels, redis } = await startSentinels(sandbox, 1);
    await sentinels[0]!.server.kill();
    sentinels[1]!.server.signal("SIGSTOP");
    const Job = app.tandem({ redis }).remote("Job");
    await Job.performAsync();
    const script = sandbox.node([app.module('await tq.remote("Job").performAsync();', { redis })]);
    await script.succeeded();

    await Promise.all(sentinels.map(({ server }) => server.kill()));
    await primary.client.sendCommand(["CLIENT", "KILL", "TYPE", "normal"]);
    await eventuallyPasses(() => Job.performIn("1h"));

    expect(await Store.on(primary).queue("default")).toHaveLength(2);
    await expect(app.tandem({ redis }).remote("Job").performAsync()).rejects.toThrow(
      /not stored.*no sentinel answers/,
    );
  });

  test("sentinels and primary have their own credentials, over TLS", async ({ app, sandbox }) => {
    const { ca, args, lines } = certificate(sandbox);
    const [primaryPort, sentinelPort] = [await sandbox.port(), await sandbox.port()];
    const primary = await startRedis(sandbox, [...args, "--tls-port", String(primaryPort)]);
    await primary.client.aclSetUser("app", ["on", ">p@ss/w:rd%", "~*", "&*", "+@all"]);
    await startSentinel(sandbox, await sandbox.port(), [
      ...lines,
      `tls-port ${sentinelPort}`,
      "tls-replication yes",
      "requirepass watchword",
      `sentinel monitor jobs 127.0.0.1 ${primaryPort} 1`,
    ]);
    const sentinels = [`rediss://:watchword@127.0.0.1:${sentinelPort}`];
    const redis = {
      sentinels,
      name: "jobs",
      username: "app",
      password: "p@ss/w:rd%",
      database: 3,
      tls: { ca },
    };
    const tq = app.tandem({ redis });
    const ran: string[] = [];
    await tq.job("Job", { perform: (job) => void ran.push(job.jid) }).performAsync();
    await app.worker(tq);

    await eventuallyLength(() => ran, 1);
    expect(await (await inspector(sandbox, `${primary.url}/3`)).sCard("processes")).toBe(1);
    expect((await new Admin(tq).stats()).processes).toBe(1);

    const failure = (changes: object) =>
      app.worker(app.tandem({ redis: { ...redis, ...changes } }), { queues: ["q"] }).catch(String);
    const failures = await Promise.all([
      failure({ name: "other" }),
      failure({ sentinels: [sentinels[0]!.replace("watchword", "guessword")] }),
      failure({ password: "guessword" }),
      failure({ tls: true }),
    ]);
    expect(failures).toEqual([
      expect.stringMatching(/^ConfigError: .*no primary named "other"/),
      expect.stringMatching(/^ConfigError: .*the sentinels' own credentials.*WRONGPASS/),
      expect.stringContaining(`127.0.0.1:${primaryPort} answered: WRONGPASS`),
      expect.stringMatching(/self.signed certificate/),
    ]);
    expect(JSON.stringify(failures)).not.toMatch(/watchword|guessword|p@ss/);
  });
});
