-- Follows a job into the set of suspended jobs. The journal gets "job", the member by which an arrival finds it
-- there; "children", how many it awaits; and "notBefore", the earliest that any but the last of them resumes it.
local compare = require("./compare.lua")
local setTimer = require("./set-timer.lua")

return function(JOURNAL, id, writes, seen, SUSPENDED, job, children, untilMs, spacingMs, channel)
  -- What has arrived since the worker last read found no suspended job to resume.
  local missed = tonumber(redis.call("HGET", JOURNAL, "inbox") or 0) - seen
  local inMs = untilMs - now()
  if missed > 0 then inMs = math.min(inMs, children > missed and spacingMs or 0) end
  -- What it waits for may have been lost, which a replay puts right.
  if compare(JOURNAL, id, writes, seen) == "behind" then inMs = 0 end
  local notBefore = string.format("%d", math.floor(now() + spacingMs))
  redis.call("HSET", JOURNAL, "job", job, "children", children - missed, "notBefore", notBefore)
  if inMs < 2500 or missed > 0 then setTimer(SUSPENDED, job, inMs, channel) end
end
