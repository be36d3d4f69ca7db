-- The whole store, read or replaced in one step.
local STAGED = 'by:restoring:'
-- These describe processes, and a copy of them would tell of some that are not there.
local PASSING = {'by:route:', 'by:health:', STAGED}
local READ = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'},
}

local function begins(key, prefix) return string.sub(key, 1, #prefix) == prefix end

local function lasting_keys()
  local keys = {}
  for _, key in ipairs(call('KEYS', 'by:*')) do
    local lasts = true
    for _, prefix in ipairs(PASSING) do lasts = lasts and not begins(key, prefix) end
    if lasts then keys[#keys + 1] = key end
  end
  return keys
end

-- Each key with its type, its milliseconds to live and its content.
function P.snapshot()
  local entries = {}
  for n, key in ipairs(lasting_keys()) do
    local kind = call('TYPE', key).ok
    entries[n] = {key, kind, call('PTTL', key), call(READ[kind][1], key, unpack(READ[kind], 2))}
  end
  return entries
end

-- What stands in the way of a restore: 'running', 'occupied' or nothing.
function P.obstacle(replace)
  for _, worker in ipairs(call('SMEMBERS', 'rq:workers:botyard')) do
    if call('EXISTS', worker) == 1 then return 'running' end
  end
  for _, route in ipairs(call('KEYS', 'by:route:*')) do
    if now() < tonumber(call('HGET', route, 'ends') or 0) then return 'running' end
  end
  if replace ~= '1' and #lasting_keys() > call('EXISTS', 'by:format') then return 'occupied' end
  return false
end

-- Puts the keys under `stage` in the place of all that Botyard has here, or returns why not.
-- The hash `stage` itself holds their names and times to live. Jobs are left to the sweep.
function P.adopt(stage, replace, count)
  local obstacle = P.obstacle(replace)
  if obstacle then return obstacle end
  local staged = call('HGETALL', stage)
  if #staged ~= 2 * count then return 'evicted' end
  for n = 1, #staged, 2 do
    if call('EXISTS', stage .. staged[n]) == 0 then return 'evicted' end
  end
  call('DEL', stage, QUEUE, STARTED)
  for _, key in ipairs(call('KEYS', 'by:*')) do
    local job = begins(key, 'by:session:') and call('HGET', key, 'job')
    if job then call('DEL', 'rq:job:' .. job) end
    if not begins(key, stage) then call('DEL', key) end
  end
  for n = 1, #staged, 2 do
    local key, ttl = staged[n], staged[n + 1]
    call('RENAME', stage .. key, key)
    if ttl ~= '0' then call('PEXPIRE', key, ttl) end
  end
  return false
end

function P.unstage(stage)
  for _, key in ipairs(call('KEYS', stage .. '*')) do call('DEL', key) end
end
