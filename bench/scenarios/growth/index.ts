import type { Lab } from "../../harness/lab.ts";
import type { Sample, Scenario } from "../../harness/scenario.ts";
import { relative } from "../../harness/targets.ts";
import { timed } from "../admin.ts";
import { App } from "./app.ts";
import type { Case } from "./case.ts";
import { cases as jobCases } from "./cases.ts";
import { outboxCases } from "./outbox-cases.ts";
import { workflowCases } from "./workflow-cases.ts";

const cases = [...jobCases, ...workflowCases, ...outboxCases];

async function time(lab: Lab, prepare: Case[2], size: number): Promise<number> {
  await lab.redis.client.flushAll();
  const app = new App(lab.redis.url);
  try {
    const [ms] = await timed(await prepare(app, size));
    return ms;
  } finally {
    await app.close();
  }
}

/** Each feature through each interface, at a usual size and at ten times that. */
export const growth: Scenario = {
  name: "growth",
  systems: ["tandemq"],
  once: true,
  note: "The time is for the size given. The ratio is to a tenth of that size, after a warm-up, so 10 is linear. Jobs are enqueued and run in one process, and CLI times include its start.",
  rows: cases.map(([title, size]) => ({
    title: `${title}: ${(10 * size).toLocaleString("en-US")}`,
    metric: title,
    unit: "ms",
    target: relative({ atMost: 15 }, "a tenth", (medians) => medians("tandemq", `usual ${title}`)),
  })),
  async measure(lab) {
    const sample: Sample = {};
    for (const [title, size, prepare] of cases) {
      await time(lab, prepare, size);
      sample[`usual ${title}`] = await time(lab, prepare, size);
      sample[title] = await time(lab, prepare, 10 * size);
    }
    return sample;
  },
};
