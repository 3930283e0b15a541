-- Moves the next job of a queue into the in-flight record. Gives that job or false, and 1 if the queue has more.
-- `RIVALS` hold the jobs that might have to come first. Choosing among them is left to the exchange that follows.

return function(QUEUE, RIVALS, IN_FLIGHT, LEASES, PAUSED, identity, queue, leaseMs, filter)
  local field = ARGV[#ARGV]
  local function claim()
    if redis.call("EXISTS", unpack(RIVALS)) > 0 then return false end
    -- The process may have frozen or gone since it sent this, so its lease is checked and not renewed.
    local leaseEnd = tonumber(redis.call("ZSCORE", LEASES, identity) or 0)
    if leaseEnd <= now() then return false end
    if redis.pcall("SISMEMBER", PAUSED, queue) == 1 or not canHold(IN_FLIGHT, "hash") then return false end
    local job = redis.call("RPOP", QUEUE)
    if job and filter then job = (invoke(filter)(QUEUE, queue, { job }) or {})[1] end
    if not job then return false end
    redis.call("HSET", IN_FLIGHT, field, job)
    -- An idle process has a longer lease than one that holds a job.
    if leaseEnd > now() + leaseMs then redis.call("ZADD", LEASES, now() + leaseMs, identity) end
    return job
  end
  local job = claim()
  return { job, redis.call("EXISTS", QUEUE) }
end
