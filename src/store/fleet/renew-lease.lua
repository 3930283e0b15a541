-- Extends a process's lease, and lists the leases that have run out.

return function(LEASES, IN_FLIGHT, SERIAL, identity, leaseMs, idleLeaseMs, serialMs)
  local holding = redis.call("EXISTS", IN_FLIGHT)
  redis.call("ZADD", LEASES, now() + (holding == 1 and leaseMs or idleLeaseMs), identity)
  redis.call("PEXPIRE", SERIAL, serialMs)
  -- A lease that was last renewed while Redis's clock was ahead would keep a dead process's jobs until then.
  local tooLate = now() + 2 * idleLeaseMs + 600000
  for _, other in ipairs(redis.call("ZRANGE", LEASES, tooLate, "+inf", "BYSCORE")) do
    redis.call("ZADD", LEASES, now() + idleLeaseMs, other)
  end
  local expired = redis.call("ZRANGE", LEASES, "-inf", now(), "BYSCORE", "WITHSCORES")
  local nextEnd = redis.call("ZRANGE", LEASES, #expired / 2, #expired / 2, "WITHSCORES")[2]
  return { math.floor(now()), expired, holding, math.ceil(nextEnd - now()) }
end
