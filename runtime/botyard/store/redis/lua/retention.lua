-- The bookkeeping of retention. These are procedures so that they can run while memory is full.

-- Returns whether the chore is this token's.
function P.claim_chore(key, token, milliseconds)
  call('SET', key, token, 'NX', 'PX', milliseconds)
  return call('GET', key) == token
end

function P.postpone(key, time, session) return call('ZADD', key, 'XX', time, session) end

-- Runs `ops`, unless the hash has gained a value that is not among the rest of the arguments.
function P.unless_written(hash, ops, ...)
  local seen = {}
  for _, value in ipairs({...}) do seen[value] = true end
  for _, value in ipairs(call('HVALS', hash)) do
    if not seen[value] then return 0 end
  end
  return run(checked(ops))
end
