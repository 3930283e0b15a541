/** How the worker, the admin API and the other tools reach the parts of a `Tandem`, and how plugins are added. */
import { aFunction, aName } from "../base/checks.ts";
import { ConfigError } from "../errors.ts";
import type { Plugin, Runtime } from "./plugin.ts";
import type { RunningJob } from "./run.ts";

/** Registered, so that a `Tandem` is recognised even if the package was loaded twice. */
export const RUNTIME: unique symbol = Symbol.for("tandemq.runtime");

/** A `Tandem`, as the layers beneath it know one. */
export interface HasRuntime {
  /** @internal */
  readonly [RUNTIME]: Runtime;
  close(): Promise<void>;
}

export function isTandem(value: unknown): value is HasRuntime {
  return typeof value === "object" && value !== null && RUNTIME in value;
}

export function runtimeOf(tandem: HasRuntime, user: string): Runtime {
  if (!isTandem(tandem)) throw new ConfigError(`${user} needs a Tandem, as made by new Tandem().`);
  return tandem[RUNTIME];
}

export function addPlugin(runtime: Runtime, plugin: Plugin): void {
  const { plugins, registry, Job } = runtime;
  aName(plugin?.name, "tq.use: the plugin's name");
  aFunction(Reflect.get(plugin, "setup"), `tq.use: setup of the plugin "${plugin.name}"`);
  registry.addOptions(plugin.options ?? {});
  const hooks = Object.assign(plugin.setup(runtime), { name: plugin.name });
  const known = plugins.findIndex(({ name }) => name === plugin.name);
  plugins[known < 0 ? plugins.length : known] = hooks;
  runtime.lifecycle.setPlugins(plugins);
  runtime.enqueueWrappers = plugins.filter((each) => each.wrapEnqueue !== undefined);
  // On the prototype, so that a job that reads none of them pays nothing.
  for (const [name, read] of Object.entries(hooks.jobMembers ?? {})) {
    Object.defineProperty(Job.prototype, name, {
      configurable: true,
      get(this: RunningJob) {
        return read(this);
      },
    });
  }
}
