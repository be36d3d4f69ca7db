-- RQ jobs and session leases. A session's `phase` is 'queued', 'leased' or absent, and `by:due`
-- holds the time at which the sweep next looks at it: for a leased one, the end of its lease.
local QUEUE, STARTED, DUE = 'rq:queue:botyard', 'rq:wip:botyard', 'by:due'
local LEASE = 5
local SUSPECT = 3  -- from this many crashes on, the worker counts them: see worker/worker.py

local function rq_time()
  local time = call('TIME')
  local seconds, days = time[1] % 86400, math.floor(time[1] / 86400) + 719468
  local era, day = math.floor(days / 146097), days % 146097
  local year = math.floor(
    (day - math.floor(day / 1460) + math.floor(day / 36524) - math.floor(day / 146096)) / 365)
  day = day - (365 * year + math.floor(year / 4) - math.floor(year / 100))
  local month = math.floor((5 * day + 2) / 153)  -- counted from March
  return string.format('%d-%02d-%02dT%02d:%02d:%02d.%06dZ',
    era * 400 + year + (month >= 10 and 1 or 0), (month + 2) % 12 + 1,
    day - math.floor((153 * month + 2) / 5) + 1,
    seconds / 3600, seconds / 60 % 60, seconds % 60, time[2])
end

local function enqueue(session, push)
  local key, time = session_key(session), rq_time()
  local job = session .. '-' .. call('HINCRBY', key, 'jobs', 1)
  call('HSET', 'rq:job:' .. job,
    'data', '["botyard.cli.job.serve",null,["' .. session .. '"],{}]',
    'description', 'session ' .. session, 'origin', 'botyard', 'status', 'queued',
    'created_at', time, 'enqueued_at', time, 'timeout', -1, 'result_ttl', 0)
  call(push, QUEUE, job)
  call('SADD', 'rq:queues', QUEUE)
  call('HSET', key, 'phase', 'queued', 'job', job, 'queued_at', now())
  call('ZADD', DUE, now() + LEASE, session)
end

-- Ends the session's job and lease. Whoever held it can write nothing more.
local function unlease(session)
  local key = session_key(session)
  local job, fence = unpack(call('HMGET', key, 'job', 'fence'))
  call('ZREM', DUE, session)
  if not job then return end
  P.settle(session)
  call('DEL', 'rq:job:' .. job)
  call('ZREM', STARTED, job .. ':' .. (fence or 0))
  call('HDEL', key, 'phase', 'job', 'queued_at')
  call('HINCRBY', key, 'fence', 1)
end

local function holds(session, fence) return call('HGET', session_key(session), 'fence') == fence end

-- Leases a session whose job was taken off the queue. Returns its id, its fields and its inbox.
function P.lease(job, worker)
  local session = string.match(job, '^(.*)%-') or ''
  local key = session_key(session)
  local phase, current = unpack(call('HMGET', key, 'phase', 'job'))
  if current ~= job then call('DEL', 'rq:job:' .. job) end
  if current ~= job or phase ~= 'queued' then return false end
  local fence = call('HINCRBY', key, 'fence', 1)
  call('HSET', key, 'phase', 'leased', 'writes', 0)
  call('ZADD', DUE, now() + LEASE, session)
  call('HSET', 'rq:job:' .. job, 'status', 'started', 'started_at', rq_time(), 'worker_name', worker)
  call('ZADD', STARTED, '+inf', job .. ':' .. fence)  -- RQ's own clean-up must never take it
  return {session, call('HGETALL', key), call('HGETALL', 'by:inbox:' .. session)}
end

function P.claim(count, worker)
  local claimed = {}
  if call('EXISTS', 'rq:suspended') == 1 then return claimed end
  for _, job in ipairs(call('LPOP', QUEUE, count) or {}) do
    claimed[#claimed + 1] = P.lease(job, worker) or nil
  end
  return claimed
end

-- Renews every lease of a worker. Returns the sessions that it has lost.
function P.renew(leases)
  local lost, deadline = {}, now() + LEASE
  for session, fence in pairs(cjson.decode(leases)) do
    if holds(session, fence) then call('ZADD', DUE, deadline, session)
    else lost[#lost + 1] = session end
  end
  return lost
end

-- Gives the lease up, unless the inbox holds more than the `known` inputs: then it is returned.
function P.release(session, fence, worker, known)
  if not holds(session, fence) then return {} end
  local inbox = call('HGETALL', 'by:inbox:' .. session)
  if #inbox > 2 * known then return inbox end
  unlease(session)
  call('HDEL', session_key(session), 'crashes')
  if call('EXISTS', 'rq:worker:' .. worker) == 1 then
    call('HINCRBY', 'rq:worker:' .. worker, 'successful_job_count', 1)
  end
  return {}
end

function P.hand_over(session, fence)
  if not holds(session, fence) then return 0 end
  unlease(session)
  enqueue(session, 'LPUSH')
  return 1
end

-- Queues again what a dead worker held, and what has lost its job. Returns how many.
function P.sweep()
  local time = now()
  local last, calm = unpack(call('HMGET', 'by:sweep', 'last', 'calm'))
  -- After a pause in sweeping, the store itself may have been away: let live workers renew first.
  if time - (last or 0) > 3 then calm = time + 1.5 end
  call('HSET', 'by:sweep', 'last', time, 'calm', calm)
  if time < tonumber(calm) then return 0 end
  local recovered, empty = 0, call('LLEN', QUEUE) == 0
  for _, session in ipairs(call('ZRANGEBYSCORE', DUE, 0, time, 'LIMIT', 0, 5000)) do
    local key = session_key(session)
    local phase, job, crashes = unpack(call('HMGET', key, 'phase', 'job', 'crashes'))
    if not phase then
      call('ZREM', DUE, session)
    elseif phase == 'queued' and not empty and call('HGET', 'rq:job:' .. job, 'status') == 'queued' then
      call('ZADD', DUE, time + LEASE, session)
    else
      if phase == 'leased' and tonumber(crashes or 0) < SUSPECT then call('HINCRBY', key, 'crashes', 1) end
      unlease(session)
      enqueue(session, 'LPUSH')
      recovered = recovered + 1
    end
  end
  return recovered
end
