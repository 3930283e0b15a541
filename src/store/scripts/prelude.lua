-- The start of every script: what all Lua functions can call. The script's functions follow it, in `functions`.

local functions = {}
-- `invokeEmbedded` changes it for the length of a call.
local ARGV = ARGV

-- Filled in by lifecycle/moves.lua, for the effects that it runs.
local lifecycle = {}

local clock
-- Redis's clock in epoch milliseconds, fixed for the length of the script.
local function now()
  if not clock then
    local time = redis.call("TIME")
    clock = time[1] * 1000 + time[2] / 1000
  end
  return clock
end

-- A script does not roll back, so it checks a key's type before it takes a job from anywhere.
local usable = {}
local function canHold(key, kind)
  if usable[key] == nil then
    local found = redis.call("TYPE", key).ok
    usable[key] = found == kind or found == "none"
  end
  return usable[key]
end

local function expectType(key, kind)
  if not canHold(key, kind) then error("the key " .. key .. " has the wrong type", 0) end
end

-- A user without channel rights just waits for the next poll.
local function notify(channel, message) redis.pcall("PUBLISH", channel, message) end

-- Runs a call as `ScriptRequest.encode` wrote it: the function's name, and then its arguments.
local function invoke(call)
  for i = 2, #call do
    local value = call[i]
    if type(value) == "table" and value.argv then call[i] = ARGV[value.argv] end
  end
  return functions[call[1]](unpack(call, 2))
end

-- Runs a call that `ScriptRequest.embed` added, with the range of arguments that are its own.
local function invokeEmbedded(range)
  local all = ARGV
  ARGV = { unpack(all, range[1], range[2]) }
  local result = invoke(cjson.decode(ARGV[1]))
  ARGV = all
  return result
end
