return function(LEASES, IN_FLIGHT, SUSPECT, SERIAL, identity, which)
  if which == "expired" and tonumber(redis.call("ZSCORE", LEASES, identity) or 0) > now() then return 0 end
  if redis.call("EXISTS", IN_FLIGHT) == 1 then
    redis.call("ZADD", LEASES, 0, identity)
    return 0
  end
  redis.call("ZREM", LEASES, identity)
  redis.call("DEL", SUSPECT, SERIAL)
  return 1
end
