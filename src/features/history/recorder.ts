/** Turns a request's transitions into history's chunks. They are stored in the same atomic step as the moves. */
import {
  displayClass,
  type Effect,
  type HeldJob,
  isFinal,
  type JobError,
  type Keys,
  type Move,
  type MoveRequest,
  type Payload,
  reportOf,
  type Runtime,
  type State,
} from "../../plugin/index.ts";
import { Chunk } from "./chunk.ts";
import { cut, type Extras, type Facts, LONGEST_ARGS, LONGEST_MESSAGE, shortened } from "./entry.ts";
import record from "./record.lua";
import { isKept, logOf } from "./run-log.ts";
import type { Terms } from "./settings.ts";
import { historyKeys } from "./store.ts";

/** Packed, this is some hundreds of frames. */
const LONGEST_BACKTRACE = 4096;

/** It records one request. */
export class Recorder {
  readonly #runtime: Runtime;
  readonly #keys: Keys;
  readonly #chunkLength: number;
  readonly #chunks: Chunk[] = [];
  /** The chunks that are being filled, by class: of runs whose jobs go on, and of ended jobs. */
  readonly #open = [new Map<string, Chunk>(), new Map<string, Chunk>()] as const;
  /** From `performance.now()` to epoch milliseconds. */
  readonly #epoch: number;
  /** The worker that makes the request, if one does. */
  #worker = "";
  /** What was worked out for the last success. */
  readonly #last = {
    name: "",
    hasOptions: false,
    chunk: undefined as Chunk | undefined,
    start: NaN,
    ms: 0,
    facts: "",
  };

  constructor(runtime: Runtime, keys: Keys, chunkLength: number) {
    this.#runtime = runtime;
    this.#keys = keys;
    this.#chunkLength = chunkLength;
    this.#epoch = runtime.now() - performance.now();
  }

  effects({ moves, succeeded, inFlightKey, isOpenEnded }: MoveRequest, terms: Terms): Effect[] {
    this.#worker = this.#workerOf(inFlightKey ?? "");
    let position = 0;
    for (const move of moves) this.#addMove(move, ++position);
    for (const held of succeeded) this.#addSuccess(held.job.payload, held, ++position);
    const effects = this.#chunks.map((chunk) => chunk.effect(this.#keys, terms));
    if (!isOpenEnded) return effects;
    const chunk = { class: "", isFinal: true, longest: LONGEST_ARGS };
    return [...effects, record({ HISTORY: historyKeys(this.#keys), terms, chunk, text: false, keys: false })];
  }

  /** This is nearly every job's path, so jobs that ran in the same millisecond share one text of their facts. */
  #addSuccess(job: Payload, held: HeldJob, position: number): void {
    const last = this.#last;
    if (job.class !== last.name) {
      const options = this.#runtime.registry.definitions.get((last.name = job.class))?.options;
      last.hasOptions = options === undefined || (options.history ?? options.encrypt) !== undefined;
      last.chunk = undefined;
    }
    const { tq } = held.job.payload;
    const isUnusual = (job.tq_history ?? job.wrapped ?? tq?.progress ?? tq?.outline) !== undefined;
    if (last.hasOptions || isUnusual || held.bytes.length > LONGEST_ARGS || held.extraBytes > 0)
      return this.#add(
        { job, text: held.text, state: "succeeded", held, worker: this.#worker },
        {},
        position,
      );
    const start = Math.floor(held.startedAt + this.#epoch);
    const ms = Math.round(held.ranMs);
    if (start !== last.start || ms !== last.ms) {
      last.start = start;
      last.ms = ms;
      last.facts = JSON.stringify(["succeeded", [start, ms, this.#worker]]);
    }
    if (last.chunk === undefined || last.chunk.length > this.#chunkLength)
      last.chunk = this.#chunkFor(last.name, true);
    last.chunk.add(last.facts, held, held.job.jid, job.enqueued_at, position);
  }

  #addMove({ source, transition, held }: Move, position: number): void {
    const { job, to: state, cause, error, backtrace = "" } = transition;
    if (job === undefined || cause === "update" || !(isFinal(state) || hasRun(held))) return;
    if (cause === "succeed" && this.#worker !== "" && hasRun(held))
      return this.#addSuccess(job, held, position);
    const text = transition.text ?? held?.text ?? ("member" in source ? String(source.member) : "");
    const worker = source.kind === "hash" ? this.#workerOf(source.key) : "";
    const extras: Extras = cause === "succeed" ? {} : { cause, error: error && errorOf(reportOf(error)) };
    if (backtrace !== "" && backtrace.length <= LONGEST_BACKTRACE) extras.backtrace = backtrace;
    this.#add({ job, text, state, held, worker }, extras, position);
  }

  #add(
    {
      job,
      text,
      state,
      held,
      worker,
    }: { job: Payload; text: string; state: State; held?: HeldJob; worker: string },
    extras: Extras,
    position: number,
  ): void {
    const { registry, secrets } = this.#runtime;
    const definition = registry.definitions.get(job.class);
    const jid = held?.job?.jid ?? job.jid;
    if (jid === "" || !isKept(job, definition)) return;
    // Its producer did not know that it should be encrypted.
    const isExposed = secrets.isConfidential(job, definition) && !secrets.isConfidential(job);
    if (isExposed && extras.error) extras.error = { class: extras.error.class, message: "" };
    if (!isFinal(state)) text = JSON.stringify({ jid });
    else if (text === "" || text.length > LONGEST_ARGS || isExposed)
      ({ text, argsPreview: extras.argsPreview } = shortened(job, text, !isExposed));
    if (extras.backtrace !== undefined && (isExposed || text.includes(extras.backtrace)))
      extras.backtrace = undefined;
    const facts: Facts = [state, null, extras];
    if (hasRun(held)) {
      facts[1] = [Math.floor(held.startedAt + this.#epoch), Math.round(held.ranMs), worker];
      extras.log = logOf(held)?.stored(0);
      if (isFinal(state) && !isExposed) {
        extras.progress = held.job.payload.tq?.progress;
        extras.outline = held.job.payload.tq?.outline;
      }
    }
    const chunk = this.#chunkFor(String(displayClass(job)), isFinal(state));
    chunk.add(JSON.stringify(facts), { text }, jid, job.enqueued_at, position);
  }

  #chunkFor(name: string, hasEnded: boolean): Chunk {
    const open = this.#open[hasEnded ? 1 : 0];
    let chunk = open.get(name);
    if (chunk === undefined || chunk.length > this.#chunkLength) {
      open.set(name, (chunk = new Chunk(name, hasEnded)));
      this.#chunks.push(chunk);
    }
    return chunk;
  }

  #workerOf(inFlightKey: string): string {
    return inFlightKey.slice(this.#keys.inFlight("").length);
  }
}

function hasRun(held: HeldJob | undefined): held is HeldJob {
  return held !== undefined && held.ranMs >= 0;
}

function errorOf({ class: name, message, code, cause, errors, omitted }: JobError): JobError {
  const inner = { cause: cause && errorOf(cause), errors: errors?.map(errorOf), omitted };
  return { class: name, message: cut(message, LONGEST_MESSAGE), code, ...inner };
}
