-- Writes to the journals of jobs that a worker holds. Each of `writes` is the job's field in the in-flight record,
-- the `id`, `writes` and `seen` of compare.lua, and then its journal's fields and texts in turn. Gives the indexes,
-- from 0, of those that it did not make.
local compare = require("./compare.lua")

local function put(IN_FLIGHT, JOURNAL, write)
  return redis.call("HEXISTS", IN_FLIGHT, write[1]) == 1
    and not compare(JOURNAL, write[2], write[3], write[4])
    and redis.call("HSET", JOURNAL, unpack(write, 5))
end

return function(IN_FLIGHT, JOURNALS, writes)
  local missed = {}
  for i, write in ipairs(writes) do
    local ok, isMade = pcall(put, IN_FLIGHT, JOURNALS[i], write)
    if not (ok and isMade) then missed[#missed + 1] = i - 1 end
  end
  return missed
end
