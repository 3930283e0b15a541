-- A guard like compare.lua. It gives "behind" if a failover has undone the enqueue of a child on this partition.
return function(CHILDREN, jid)
  if redis.call("HEXISTS", CHILDREN, jid) == 0 then return "behind" end
end
