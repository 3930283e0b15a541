-- Gives Redis's time, the next entries of a journal and of its inbox, whether more did not fit in the reply, and the
-- journal's count of writes. For its job's run, `isRun`, it gives nothing if items that the run has read are lost.
local readWithin = require("../../store/scripts/read-within.lua")

return function(JOURNAL, id, pastEntries, pastInbox, isRun, maxBytes)
  local owner, writes, seen = unpack(redis.call("HMGET", JOURNAL, "id", "writes", "seen"))
  -- An inbox with no id was filled before its job began any step.
  if (owner or id) ~= id then return { math.floor(now()), {}, {}, 0, 0 } end
  seen = tonumber(seen or 0)
  if isRun and seen < pastInbox then return false end
  if isRun then redis.call("HDEL", JOURNAL, "announced") end

  local more = 0
  local function readFields(prefix, past)
    if not past or more > 0 then return {} end
    local values = readWithin(maxBytes, math.huge, function(offset, count)
      local fields, found = {}, {}
      for i = 1, count do
        fields[i] = string.format("%s%d", prefix, past + offset + i)
      end
      for i, value in ipairs(redis.call("HMGET", JOURNAL, unpack(fields))) do
        if not value then break end
        found[i] = value
      end
      return found
    end)
    more = redis.call("HEXISTS", JOURNAL, string.format("%s%d", prefix, past + #values + 1))
    return values
  end
  local entries = readFields("", pastEntries)
  local inbox = readFields("i", pastInbox)
  -- Not "inbox", which new items would bring back up to the same count after a failover.
  if isRun and pastInbox + #inbox > seen then redis.call("HSET", JOURNAL, "seen", pastInbox + #inbox) end
  return { math.floor(now()), entries, inbox, more, tonumber(writes or 0) }
end
