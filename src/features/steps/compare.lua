-- Compares a journal with what a run knows of it, since a failover can undo changes that Redis has confirmed.
-- "writes" counts the writes of its entries, and "seen" the items of its inbox that have been read. As the guard of a
-- write, it gives "behind" if the journal lacks any that the run counts, "made" if it has this write already, and
-- "taken" if it is now that of another job with the same jid.
return function(JOURNAL, id, writes, seen)
  local owner, made, read = unpack(redis.call("HMGET", JOURNAL, "id", "writes", "seen"))
  if owner and owner ~= id then return "taken" end
  made = tonumber(made or 0)
  if made < writes or tonumber(read or 0) < seen then return "behind" end
  if made > writes then return "made" end
end
