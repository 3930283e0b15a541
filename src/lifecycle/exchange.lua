-- A worker's one round trip: it makes the moves of the jobs that have ended, and then claims the next ones.

local priorities = require("../store/lists/priorities.lua")

-- A chunk of huge jobs is held in memory whole.
local CHUNK = 128
-- Claiming ahead stops at this size. What overshoots the bound on replies is pushed straight back.
local AHEAD_BYTES = 1048576
-- An exchange gives up looking for jobs to run once the plugins have parked this many, or a reply's worth of bytes.
local MOST_PARKED = 500
-- As `QueueState` in exchange.ts.
local MORE, EMPTY, PAUSED_QUEUE, BLOCKED = 0, 1, 2, 3

-- Takes up to `count` of a queue's next jobs, from its sorted set or its list, and none below the priority
-- `queue.least`. Also tells whether they came from the set.
local function pop(queue, count)
  local least = queue.least or priorities.LOWEST
  local inSet = queue.set and priorities.countFrom(queue.set, math.max(least, 1)) or 0
  if inSet == 0 and least <= 0 then
    local jobs = redis.pcall("RPOP", queue.key, count)
    if jobs or not queue.set then return jobs or {} end
    inSet = priorities.countFrom(queue.set, least)
  end
  if inSet == 0 then return {} end
  local jobs = redis.call("ZRANGE", queue.set, 0, math.min(count, inSet) - 1)
  redis.call("ZREMRANGEBYRANK", queue.set, 0, #jobs - 1)
  return jobs, true
end

local function putBack(queue, job, isFromSet)
  local priority = isFromSet and priorities.of(job)
  if priority then return priorities.adder()(queue.set, job, priority, true) end
  redis.call("RPUSH", queue.key, job)
end

-- The priority of a queue's next job. An empty list is not told from one with jobs, unless the set has lower ones.
local function nextPriority(queue)
  local inSet = queue.set and priorities.at(queue.set, 0) or 0
  return inSet < 0 and redis.call("EXISTS", queue.key) == 1 and 0 or inSet
end

return function(
  IN_FLIGHT,
  SERIAL,
  LEASES,
  PAUSED,
  QUEUES,
  PRIORITIZED,
  parts,
  serial,
  serialMs,
  size,
  identity,
  leaseMs,
  requests,
  id,
  maxBytes,
  leftOut,
  filter
)
  -- This fails, before any job is popped, if the record has the wrong type.
  local held = redis.call("HLEN", IN_FLIGHT)
  local found = {}
  for i, field in ipairs(held > 0 and leftOut or {}) do
    if redis.call("HEXISTS", IN_FLIGHT, field) == 1 then found[#found + 1] = i - 1 end
  end
  local lastSerial = redis.call("SET", SERIAL, serial, "PX", serialMs, "GET")
  -- The serial is deleted with the lease, so an exchange that comes after the end of that needs a new one.
  if not lastSerial then redis.call("ZADD", LEASES, "NX", now() + leaseMs, identity) end
  local isNext = tonumber(lastSerial or 0) == serial - 1
  -- If no exchange was lost or repeated, no job has come back into the record, so its size shows any that is gone.
  lifecycle.isInSync = isNext and held - #found == size
  local moved = {}
  for i = 1, #parts do
    moved[i] = invokeEmbedded(parts[i])
  end
  if parts[1] then held = redis.call("HLEN", IN_FLIGHT) end
  local pausedCount = requests[1] and redis.pcall("SCARD", PAUSED)
  local anyPaused = type(pausedCount) == "number" and pausedCount > 0
  local anyPrioritized = PRIORITIZED[1] and redis.call("EXISTS", unpack(PRIORITIZED)) > 0
  local replyBytes, queueCount, parkedCount, parkedBytes = 0, 0, 0, 0
  filter = filter and invoke(filter)

  -- Jobs are held only under a lease, or a crash would strand them. This also keeps the lease of a process whose
  -- lease thread cannot reach Redis.
  local isLeased = held > 0 and redis.call("ZADD", LEASES, now() + leaseMs, identity)

  -- Gives the jobs that the plugins leave to be claimed.
  local function unparked(request, queue, jobs)
    local popped, bytes = #jobs, 0
    for i = 1, popped do
      bytes = bytes + #jobs[i]
    end
    local left = filter(queue.key, queue.name, jobs)
    if not left then
      queue.state = BLOCKED
      return {}
    end
    if #left == popped then return left end
    parkedCount, parkedBytes = parkedCount + popped - #left, parkedBytes + bytes
    -- Where most jobs are parked, only a slot that is waiting is worth digging for.
    request.isThin = request.isThin or #left * 2 < popped
    local isEnough = parkedCount >= MOST_PARKED or parkedBytes > maxBytes
    local most = isEnough and 0 or request.isThin and request.needed or request.wanted
    request.wanted = math.min(request.wanted, math.max(most, #left))
    return left
  end

  local function claim(request, queue, count)
    while count > 0 and queue.state == MORE and request.wanted > 0 do
      if not isLeased and (queue.set or redis.call("EXISTS", queue.key) == 1) then
        isLeased = redis.call("ZADD", LEASES, now() + leaseMs, identity)
      end
      local asked = math.min(count, request.wanted, CHUNK)
      local jobs, isFromSet = pop(queue, asked)
      if jobs.err then
        queue.state = BLOCKED
        return
      end
      -- What is left, if anything, is below `queue.least`.
      if #jobs == 0 and queue.least and (queue.least > 0 or nextPriority(queue) < 0) then return end
      local isLast = #jobs < (queue.set and 1 or asked)
      if filter and jobs[1] then jobs = unparked(request, queue, jobs) end
      local fields, suffix, kept, bytes = {}, ":" .. queue.name, #jobs, 0
      for i = 1, kept do
        local job = jobs[i]
        if replyBytes + bytes > 0 and replyBytes + bytes + #job > maxBytes then
          for last = kept, i, -1 do
            putBack(queue, table.remove(jobs, last), isFromSet)
          end
          kept, request.wanted = i - 1, 0
          break
        end
        bytes = bytes + #job
        fields[2 * i - 1], fields[2 * i] = string.format("%d", id + i - 1) .. suffix, job
      end
      if isLast and request.wanted > 0 and queue.state == MORE then queue.state = EMPTY end
      if kept > 0 then
        redis.call("HSET", IN_FLIGHT, unpack(fields))
        table.insert(request.runs, { queue.index, jobs })
      end
      replyBytes, request.needed, request.wanted =
        replyBytes + bytes, request.needed - kept, request.wanted - kept
      if replyBytes > AHEAD_BYTES then request.wanted = math.min(request.wanted, request.needed) end
      id, held, count = id + kept, held + kept, count - kept
    end
  end

  local claims = {}
  for r, request in ipairs(requests) do
    local states, nextPriorities, metQuotas = {}, {}, 0
    request.runs = {}
    for q, queue in ipairs(request.queues) do
      queueCount = queueCount + 1
      local isPaused = anyPaused and redis.call("SISMEMBER", PAUSED, queue.name) == 1
      queue.index, queue.key, queue.state = q - 1, QUEUES[queueCount], isPaused and PAUSED_QUEUE or MORE
      local set = PRIORITIZED[queueCount]
      queue.set = anyPrioritized and redis.call("TYPE", set).ok == "zset" and set
      claim(request, queue, queue.quota)
      if queue.state == MORE then metQuotas = metQuotas + queue.quota end
    end
    -- Given whole to one queue, an empty queue's share of a large request would make the weights lurch.
    local shortfall = request.wanted
    for _, queue in ipairs(metQuotas > 0 and request.queues or {}) do
      claim(request, queue, math.floor(shortfall * queue.quota / metQuotas))
    end
    for q, queue in ipairs(request.queues) do
      claim(request, queue, request.wanted)
      states[q], nextPriorities[q] = queue.state, queue.least and nextPriority(queue)
    end
    claims[r] = { states, request.runs, nextPriorities, request.isThin and 1 or 0 }
  end

  return { moved, held - #found, claims, isNext and 1 or 0, found }
end
