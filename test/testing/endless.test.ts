// These 10,000 jobs keep the event loop for seconds, so no other test may run in this process meanwhile.
import { Tandem } from "tandemq";
import { fake, inline } from "tandemq/testing";
import { expect, test } from "vitest";

test.for([fake, inline])(
  "%o stops a job that enqueues itself for ever",
  { concurrent: false },
  async (mode) => {
    const tq = new Tandem({ logLevel: "silent", redis: "redis://127.0.0.1:1", history: false });
    const Loop = tq.job("Loop", { retry: false, perform: (): Promise<unknown> => Loop.performAsync() });
    const jobs = mode(tq);

    await expect(Loop.performAsync().then(() => jobs.drain())).rejects.toThrow("Jobs keep enqueuing jobs");
  },
);
