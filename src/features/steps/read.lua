-- Gives Redis's time, the next entries of a journal and of its inbox, and whether more did not fit in the reply.
local readWithin = require("../../store/scripts/read-within.lua")

return function(JOURNAL, id, pastEntries, pastInbox, listens, maxBytes)
  -- An inbox with no id was filled before its job began any step.
  if (redis.call("HGET", JOURNAL, "id") or id) ~= id then return { math.floor(now()), {}, {}, 0 } end
  if listens then redis.call("HDEL", JOURNAL, "announced") end

  local more = 0
  local function readFields(prefix, past)
    if not past or more > 0 then return {} end
    local values = readWithin(maxBytes, math.huge, function(offset, count)
      local fields, found = {}, {}
      for i = 1, count do
        fields[i] = string.format("%s%d", prefix, past + offset + i)
      end
      -- A failover can lose an entry and keep later ones. The job then runs its steps again from there.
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
  return { math.floor(now()), entries, inbox, more }
end
