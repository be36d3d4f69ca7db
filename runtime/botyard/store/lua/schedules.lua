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
