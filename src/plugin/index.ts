/**
 * `tandemq/plugin`: everything that a plugin can use. The built-in features import nothing else of tandemq's.
 * Experimental: any of it may change in any release. Start with `Plugin`, and docs/architecture.md.
 */
import "../base/bundled-require.ts";

export { after, type Deferred, deferred, ignore, within } from "../base/async.ts";
export {
  aBoolean,
  aCount,
  aDate,
  aDuration,
  aFunction,
  aName,
  aPositiveDuration,
  aShortString,
  aSignal,
  aString,
  type Check,
  checkOptions,
  type Checks,
  isRecord,
  mustBe,
  oneOf,
  stringsOf,
} from "../base/checks.ts";
export { usableCores } from "../base/cores.ts";
export { type Duration, toMilliseconds } from "../base/duration.ts";
export { processWide } from "../base/process-wide.ts";
export { shareAcrossCopies } from "../base/shared-classes.ts";
export { isError, maskError, reportOf, toError } from "../base/thrown.ts";
export { clearImmediate, clearTimeout, monotonicNow, setImmediate, setTimeout } from "../base/timers.ts";
export { callOf, checkCall, JobCall } from "../client/call.ts";
export { dueAt, dueIn, type ResultOptions } from "../client/job-type.ts";
export { app } from "../core/app.ts";
export type { Definition, ExpandedOptions, Grouping, JobOptions } from "../core/definition.ts";
export { queueList, setList, waitingLists } from "../core/job-lists.ts";
export { displayClass, type Job } from "../core/job.ts";
export type { JsonResult, JsonSafe } from "../core/json-types.ts";
export { errorFields, Log, type Logger, type LogLevel } from "../core/log.ts";
export { type Middleware, runChain } from "../core/middleware.ts";
export { callSites, Names } from "../core/names.ts";
export { performChecked, timeoutError } from "../core/perform.ts";
export type { PendingJob, SerializedJob } from "../core/pending.ts";
export type {
  Hooks,
  Plugin,
  Runtime,
  Secrets,
  Service,
  Timer,
  WaitList,
  WorkerContext,
} from "../core/plugin.ts";
export type { Backlog, OutboxRow, OutboxRowsOptions, OutboxTable } from "../core/outbox.ts";
export type { Outcome, Run, RunMode, RunningJob, RunWatcher } from "../core/run.ts";
export type {
  CancelResult,
  DescribedJob,
  FoundJob,
  JobAttempt,
  JobLogLine,
  Jobs,
  JobStatus,
  LookupOptions,
} from "../core/status.ts";
export {
  ArgumentError,
  ConfigError,
  EnqueueError,
  JobCancelledError,
  JobInterruptedError,
  PermanentError,
  RedisError,
  TandemError,
} from "../errors.ts";
export { OBSERVED_BYTES } from "../lifecycle/lifecycle.ts";
export { type HeldJob, type Move, type MoveRequest, NEW } from "../lifecycle/moves.ts";
export {
  type Cause,
  type Details,
  type Due,
  type Effect,
  type FinalState,
  guard,
  isFinal,
  type State,
  type Transition,
} from "../lifecycle/states.ts";
export { moveMember, pagesOf, sweep } from "../lifecycle/sweep.ts";
export { type CallDescription, callFrom, describeCall } from "./calls.ts";
export { checkErrorClasses, listedClassOf, type PackedError, packError, unpackError } from "./errors.ts";
export { unlessListed } from "./guards.ts";
export { canonicalArguments, keyBy, type KeyBy } from "./key-by.ts";
export { liveJobs, SECOND_SEARCH_MS } from "./live-jobs.ts";
export { cursorText, isStopping, type Progress, saveProgress, stopAtNextSave } from "./progress.ts";
export { rubyProcesses } from "./ruby.ts";
export { type ArgumentType, plainValue, TYPE_NAMES } from "../protocol/active-job-arguments.ts";
export { activeJobData } from "../protocol/active-job.ts";
export { type JobError, readError, unpackBacktrace } from "../protocol/error-details.ts";
export { wasKilled } from "../protocol/operated.ts";
export { hasMoved, JID_TIME_LENGTH, newJid, timeOfJid } from "../protocol/jid.ts";
export { editMembers, memberText } from "../protocol/json-edit.ts";
export { plainArguments, readValue, writeValue } from "../protocol/json-value.ts";
export { writeJson } from "../protocol/json-write.ts";
export { Keys } from "../protocol/keys.ts";
export {
  checkSize,
  editOwnFields,
  oversize,
  type OwnFields,
  parsePayload,
  type Payload,
  readJob,
  readTimestamp,
  timestampText,
} from "../protocol/payload.ts";
export { attemptOf } from "../protocol/retry.ts";
export { hasPriority, isPriority, withPriorityFirst } from "../protocol/priority.ts";
export type { Connection } from "../store/connection/connection.ts";
export { isReply } from "../store/connection/failures.ts";
export { allInFlight, findInFlight, hasJid, literalOf } from "../store/fetching/in-flight.ts";
export { readHashes } from "../store/fleet/metrics.ts";
export { readWork } from "../store/fleet/processes.ts";
export type { JobList, Member } from "../store/lists/job-list.ts";
export { queueNames } from "../store/lists/queues.ts";
export { type Notifications, notify } from "../store/notifications.ts";
export { boundsOf, bytesOf, mayBeAboutSize, sizeOfArguments } from "../store/scripts/bounds.ts";
export {
  inputsOf,
  type LuaCall,
  luaFunction,
  type LuaFunction,
  luaFunctionNamed,
  type LuaValue,
} from "../store/scripts/lua.ts";
export { runScript, ScriptRequest } from "../store/scripts/request.ts";
export type { Partition, Store } from "../store/store.ts";
