-- Follows a job into the set of suspended jobs. The journal gets "job", the member by which an arrival finds it
-- there; "children", how many it awaits; and "notBefore", the earliest that any but the last of them resumes it.
local compare = require("./compare.lua")
local open = require("./open.lua")
local setTimer = require("./set-timer.lua")

return function(
  JOURNAL,
  TASKS,
  SUSPENDED,
  jid,
  id,
  isSecret,
  writes,
  seen,
  job,
  children,
  untilMs,
  spacingMs,
  channel
)
  -- What the job waits for may then have been lost, which a replay puts right.
  local isBehind = compare(JOURNAL, id, writes, seen) == "behind"
  open(JOURNAL, TASKS, jid, id, isSecret)
  -- What has arrived since the worker last read found no suspended job to resume.
  local missed = tonumber(redis.call("HGET", JOURNAL, "inbox") or 0) - seen
  local inMs = isBehind and 0 or untilMs - now()
  if missed > 0 then inMs = math.min(inMs, children > missed and spacingMs or 0) end
  local notBefore = string.format("%d", math.floor(now() + spacingMs))
  redis.call("HSET", JOURNAL, "job", job, "children", children - missed, "notBefore", notBefore)
  if inMs < 2500 or missed > 0 then setTimer(SUSPENDED, job, inMs, channel) end
end
