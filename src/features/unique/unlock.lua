-- Frees jobs' locks. One that ran out may since have been taken by another job. With `moves`, which has each job's
-- number in the request, it frees only those of jobs that have moved.
return function(LOCKS, jids, moves)
  local holders, own = redis.call("MGET", unpack(LOCKS)), {}
  for i = 1, #LOCKS do
    if holders[i] == jids[i] and not (moves and lifecycle.missed[moves[i]]) then own[#own + 1] = LOCKS[i] end
  end
  if own[1] then redis.call("DEL", unpack(own)) end
end
