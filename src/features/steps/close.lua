-- Deletes the journal of a job that has ended. "calls" says that it has had children, and "spread" that some were on
-- other partitions. Those, and children that are to be cancelled, are left to a task.
local setTimer = require("./set-timer.lua")

return function(JOURNAL, CHILDREN, TASKS, jid, id, cancels, channel)
  local owner, checks, calls, spread = unpack(redis.call("HMGET", JOURNAL, "id", "checks", "calls", "spread"))
  if owner ~= id then return end
  redis.call("UNLINK", JOURNAL)
  if checks then redis.call("ZREM", TASKS, "check " .. jid) end
  -- A failover can lose "calls" and keep the children.
  if not (calls and (cancels or spread)) then return redis.call("UNLINK", CHILDREN) end
  setTimer(TASKS, (cancels and "cancel " or "release ") .. id, 0, channel)
end
