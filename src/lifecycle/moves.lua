-- Makes a request's moves, as move-batch.ts wrote them, and runs their effects. No other Lua moves a job, except
-- to claim it: an effect that starts a transition itself calls `lifecycle.enqueue`, `.schedule`, `.park` or `.finish`.
--
-- Observers, the effects of `onTransitions`, find in `lifecycle`:
-- * `missed`: the numbers of the request's jobs that were not moved, as a set.
-- * `made`: the transitions, in order, each as { job, from, to, key, score }. Those that Lua started have a `cause`,
--   and `madeBy` has the others by their numbers. A job that ends in flight is left out, as its text is never read.
-- * `aliases`: where they may give a jid that has just ended a further name, for history to list it under.

local priorities = require("../store/lists/priorities.lua")

local TYPE_OF = { enqueued = "list", scheduled = "zset", retrying = "zset", waiting = "zset", dead = "zset" }
-- The poller looks every second, so it needs telling only of what is due before it would see it.
local SOON_MS = 2500
-- Observers are given each job that is trimmed, so then a request trims little more than it adds.
local EXTRA_TRIMS = 100
-- `unpack` takes a few thousand values.
local VALUES_PER_WRITE = 2000

-- A script may make several calls, and all have the same `now`.
local relativeScores = 0

-- Gives the job's text, or false if it is not there.
local function find(route, ref)
  if route.kind == "hash" then return redis.call("HGET", route.fromKey, ref) end
  if route.kind == "zset" then return redis.call("ZSCORE", route.fromKey, ref) and ref end
  return route.kind == "new" or lifecycle.taken[ref]
end

local function remove(route, ref)
  if route.kind == "hash" then return redis.call("HDEL", route.fromKey, ref) == 1 end
  if route.kind == "zset" then return redis.call("ZREM", route.fromKey, ref) == 1 end
  return find(route, ref)
end

-- A text is an index in ARGV, or a head, a range of the old text and a tail.
local function textOf(text, old)
  if type(text) ~= "table" then return text and ARGV[text] end
  return ARGV[text[1]] .. old:sub(text[2], text[3]) .. ARGV[text[4]]
end

-- Gives `calls` the next move's inputs, which follow `at` in `values`. Returns where they end.
local function refill(calls, values, at)
  local same = cjson.null
  for c = 1, #calls do
    local call = calls[c]
    for i = 2, #call do
      at = at + 1
      if values[at] ~= same then call[i] = values[at] end
    end
  end
  return at
end

return function(QUEUES, DEAD, channel, prioritizedPrefix, routes, succeeded, action, deadLimits, observers)
  local statuses, errors, index, deaths = {}, {}, 0, 0
  local announced, earliest = {}, {}
  local made, missed = {}, {}
  lifecycle.made, lifecycle.missed, lifecycle.madeBy, lifecycle.aliases = made, missed, {}, {}

  local addPrioritized = priorities.adder()

  -- Gives the job's score if it is now in its queue's sorted set. If that cannot take it, the list does.
  local function prioritize(queue, text, isFront)
    local priority = priorities.of(text)
    if not priority or not canHold(prioritizedPrefix .. queue, "zset") then return false end
    local score, isOnly = addPrioritized(prioritizedPrefix .. queue, text, priority, isFront)
    -- Idle workers block on the list, so they have to be told.
    if isOnly then notify(channel, string.format("prioritized %d ", priority) .. queue) end
    return score
  end

  -- Jobs that go to one key in a row are written by one command. No effect runs until they have been.
  local unwritten, count = {}, 0
  local function flush()
    local last = count
    -- First, so that a write which fails in an effect is not tried again outside it, where it would stop the script.
    count = 0
    if last > 0 then redis.call(unpack(unwritten, 1, last)) end
  end

  local function write(command, key, first, second)
    if count >= VALUES_PER_WRITE or unwritten[1] ~= command or unwritten[2] ~= key then flush() end
    if count == 0 then
      unwritten[1], unwritten[2], count = command, key, 2
    end
    unwritten[count + 1], unwritten[count + 2], count = first, second, count + (second and 2 or 1)
  end

  -- Gives the key that took the job, and its score if it has one.
  local function push(key, queue, text, from)
    local isFront = from == "running" or from == "waiting"
    local score = prioritize(queue, text, isFront)
    if not score then write(isFront and "RPUSH" or "LPUSH", key, text) end
    if not announced[queue] then
      announced[queue] = true
      redis.pcall("SADD", QUEUES, queue)
      notify(channel .. ":" .. queue, "")
    end
    return score and prioritizedPrefix .. queue or key, score
  end

  -- Formatting a number is slow, and jobs that move together often have the same score.
  local lastScore, scoreText
  local function add(key, score, text, isDue)
    if score ~= lastScore then
      lastScore, scoreText = score, string.format("%.17g", score)
    end
    write("ZADD", key, scoreText, text)
    if isDue then earliest[key] = math.min(earliest[key] or score, score) end
  end

  local function record(job, from, to, cause, key, score)
    made[#made + 1] = { job = job, from = from, to = to, cause = cause, key = key, score = score }
  end

  function lifecycle.enqueue(job, from, cause, key, queue)
    local place, score = push(key, queue, job, from)
    flush()
    record(job, from, "enqueued", cause, place, score)
  end

  -- Whether a job that was put at the front of its queue is still there.
  function lifecycle.isEnqueued(job, key, queue)
    local set = prioritizedPrefix .. queue
    if priorities.of(job) and canHold(set, "zset") and redis.call("ZSCORE", set, job) then return true end
    return redis.call("LPOS", key, job, "RANK", -1, "MAXLEN", 100000) ~= false
  end

  function lifecycle.schedule(job, from, cause, key, dueAtMs)
    add(key, dueAtMs / 1000, job, true)
    flush()
    record(job, from, "scheduled", cause, key, dueAtMs / 1000)
  end

  function lifecycle.park(job, from, key, score)
    add(key, score, job)
    flush()
    record(job, from, "waiting", "park", key, score)
  end

  -- For a job that the caller has taken from its place, and that goes nowhere.
  function lifecycle.finish(job, from, to, cause) record(job, from, to, cause) end

  -- One effect's failure must not stop the script halfway through other jobs. A guard that fails blocks its move.
  local function runEffects(calls, areGuards)
    flush()
    for c = 1, #calls do
      local ok, result = pcall(invoke, calls[c])
      if not ok then
        table.insert(errors, { index, type(result) == "table" and result.err or tostring(result) })
        result = "blocked"
      end
      if areGuards and result then return result end
    end
  end

  -- Gives a status, unless the job has moved.
  local function move(route, ref, newText, score)
    local to, key, guards, effects = route.to, route.toKey, route.guards, route.effects
    if key == route.fromKey then flush() end
    if route.kind == "zset" then ref = ARGV[ref] end
    local text = textOf(newText, ref) or (route.kind == "zset" and ref)
    if guards or to == "running" or (not text and (key or route.kind == "taken")) then
      local found = find(route, ref)
      if not found then return "gone" end
      text = text or found
      local status = guards and runEffects(guards, true)
      if status then return status end
    end
    if to == "running" then
      if newText then redis.call("HSET", route.fromKey, ref, text) end
    elseif not remove(route, ref) then
      return "gone"
    elseif to == "enqueued" then
      key, score = push(key, route.queue, text, route.from)
    elseif key then
      if route.isRelative then
        -- Equal delays keep their order: each is a microsecond after the one before.
        score, relativeScores = score + now() / 1000 + relativeScores / 1e6, relativeScores + 1
      end
      if to == "dead" then deaths = deaths + 1 end
      add(key, score, text, to == "scheduled" or to == "retrying")
    end
    if observers and text and to ~= "running" then
      record(text, route.from, to, nil, key, key and score)
      lifecycle.madeBy[index + 1] = made[#made]
    end
    if effects then runEffects(effects, false) end
  end

  local function trimDead()
    local old = redis.call("ZCOUNT", DEAD, "-inf", (now() - deadLimits.maxAgeMs) / 1000)
    local trims = math.max(old, deadLimits.maxJobs and redis.call("ZCARD", DEAD) - deadLimits.maxJobs or 0)
    if trims == 0 then return end
    if observers then trims = math.min(trims, deaths + EXTRA_TRIMS) end
    for _, job in ipairs(observers and redis.call("ZRANGE", DEAD, 0, trims - 1) or {}) do
      record(job, "dead", "deleted", "trim")
    end
    redis.call("ZREMRANGEBYRANK", DEAD, 0, trims - 1)
  end

  local actionResult = action and invoke(action)
  for _, route in ipairs(routes) do
    local isBlocked = (route.toKey and not canHold(route.toKey, TYPE_OF[route.to]))
      or (route.fromKey and not canHold(route.fromKey, route.kind))
    local values, at, last = route.values, 0, #route.values
    while at < last do
      if at > 0 and route.guards then at = refill(route.guards, values, at) end
      if at > 0 and route.effects then at = refill(route.effects, values, at) end
      local status = isBlocked and "blocked" or move(route, values[at + 1], values[at + 2], values[at + 3])
      if status then table.insert(statuses, { index, status }) end
      index, at = index + 1, at + 3
      if status then missed[index] = true end
    end
    flush()
  end
  -- One command for all is quicker, but would not say which jobs were gone.
  if succeeded and (lifecycle.isInSync or not observers) then
    redis.call("HDEL", succeeded.key, unpack(succeeded.fields))
  elseif succeeded then
    for i, field in ipairs(succeeded.fields) do
      if redis.call("HDEL", succeeded.key, field) == 0 then missed[index + i] = true end
    end
  end
  if deaths > 0 then trimDead() end
  if observers then runEffects(observers, false) end

  for _, score in pairs(earliest) do
    local inMs = score * 1000 - now()
    if inMs < SOON_MS then notify(channel, "due " .. math.max(0, math.ceil(inMs))) end
  end
  return { statuses, errors, actionResult or "" }
end
