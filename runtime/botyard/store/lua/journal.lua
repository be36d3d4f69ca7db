-- The one way into a journal. A lease's writes are numbered, so each happens once and in order.
-- Returns 0 when the lease is lost.
function P.commit(session, fence, number, ops, ...)
  local key = session_key(session)
  local held, writes, length = unpack(call('HMGET', key, 'fence', 'writes', 'length'))
  if held ~= fence then return 0 end
  if tonumber(number) <= tonumber(writes) then return 1 end
  if tonumber(number) > writes + 1 then return redis.error_reply('ERR TRYAGAIN: out of order') end
  local facts, time = {...}, now()
  length = length or 0
  call('HSET', key, 'writes', number, 'length', length + #facts, 'updated', time)
  for n, fact in ipairs(facts) do
    call('XADD', 'by:journal:' .. session, (length + n) .. '-0', 'fact', fact)
  end
  call('ZADD', 'by:sessions', time, session)
  return P.apply(ops)
end
