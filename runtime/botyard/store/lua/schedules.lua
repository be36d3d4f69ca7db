-- Replaces a job's state and runs `ops`, unless someone else has changed the state meanwhile.
-- With `key`, the change is made at most once a week. Returns 'saved', 'stale' or 'repeat'.
function P.reschedule(jobs, job, stamp, new_stamp, key, ops)
  local state = call('HGET', jobs, job)
  local current = state and cjson.decode(state).stamp or ''
  if current == new_stamp then return 'saved' end
  if key ~= '' and call('EXISTS', 'by:once:' .. key) == 1 then return 'repeat' end
  if current ~= stamp then return 'stale' end
  if key == '' then P.apply(ops) else P.once(key, 7 * 86400, ops) end
  return 'saved'
end

-- Holds one of a person's `most` places for a reminder that is about to be written.
function P.reserve(owned, reserved, name, most)
  call('ZREMRANGEBYSCORE', reserved, '-inf', now())
  local used = call('SCARD', owned) + call('ZCARD', reserved)
  if used >= tonumber(most) and not call('ZSCORE', reserved, name) then return 0 end
  call('ZADD', reserved, now() + 60, name)
  call('EXPIRE', reserved, 60)
  return 1
end

-- Runs `ops` for the first `most` calls in `seconds`, `instead` for the next, and then nothing.
function P.rationed(key, most, seconds, ops, instead)
  local over = call('INCR', key) - most
  if over == 1 - most then call('EXPIRE', key, seconds) end
  if over <= 1 then P.apply(over == 1 and instead or ops) end
  return 1
end
