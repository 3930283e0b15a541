/** Checks the options of `new Tandem`, and puts its parts together. */
import { checkOptions } from "../base/checks.ts";
import { Config } from "../core/config.ts";
import { defaultLogger } from "../core/default-logger.ts";
import { DEFAULT_CHECKS } from "../core/definition.ts";
import { Events } from "../core/events.ts";
import { Log, type LogListener } from "../core/log.ts";
import { MiddlewareChain } from "../core/middleware.ts";
import { TANDEM_CHECKS, type TandemOptions } from "../core/options.ts";
import type { Plugin, Runtime } from "../core/plugin.ts";
import { Registry } from "../core/registry.ts";
import { BareJob, type RunningJob } from "../core/run.ts";
import { addPlugin } from "../core/runtime.ts";
import { Lifecycle } from "../lifecycle/lifecycle.ts";
import { Store } from "../store/store.ts";
import { RedisDelivery } from "./delivery.ts";

export function createRuntime(options: TandemOptions, builtIn: readonly Plugin[]): Runtime {
  checkOptions(
    options,
    Object.assign({}, TANDEM_CHECKS, ...builtIn.map((plugin) => plugin.options?.tandem)),
    "new Tandem",
  );
  const config = new Config(options);
  const log = new Log(options.logger ?? defaultLogger(), options.logLevel ?? "info");
  const plugins: Runtime["plugins"] = [];
  const lifecycle = new Lifecycle(config);
  const store = new Store(config.storeSettings, { takesOver: true });
  const runtime: Runtime = {
    config,
    registry: new Registry(options.defaults ?? {}, plugins),
    lifecycle,
    events: new Events(log),
    log,
    clientMiddleware: new MiddlewareChain(),
    serverMiddleware: new MiddlewareChain(),
    plugins,
    enqueueWrappers: [],
    Job: class Job extends BareJob {
      protected override get logListener(): LogListener {
        return (level, message) =>
          plugins.forEach((plugin) => plugin.onLog?.(this as unknown as RunningJob, level, message));
      }
    },
    jobs: {} as Runtime["jobs"],
    secrets: undefined!,
    store,
    delivery: new RedisDelivery(store, lifecycle),
    now: () => Date.now(),
  };
  for (const plugin of builtIn) addPlugin(runtime, plugin);
  checkOptions(
    options.defaults ?? {},
    { ...DEFAULT_CHECKS, ...runtime.registry.checks.enqueue },
    "new Tandem: defaults",
  );
  return runtime;
}
