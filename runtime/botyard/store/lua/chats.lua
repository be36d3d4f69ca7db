-- Gives a chat a new id. Its room keeps its name, and with it its memory. Input that still
-- names the old id, such as a job's report, follows the address that is left there.
function P.move_chat(old, new, chat)
  local session, moved = unpack(call('HMGET', 'by:chat:' .. old, 'session', 'moved_key'))
  if old == new or moved then return 0 end
  if session and call('EXISTS', session_key(session)) == 1 then
    call('HSET', session_key(session), 'chat', chat)
  end
  if call('EXISTS', 'by:chat:' .. old) == 1 then
    call('RENAME', 'by:chat:' .. old, 'by:chat:' .. new)
  end
  call('HSET', 'by:chat:' .. old, 'moved_key', new, 'moved_chat', chat)
  return 1
end

-- Whether `id` is among the first `most` that were counted under `key` in its `seconds`.
function P.tally(key, id, most, seconds)
  local count = call('SCARD', key)
  if count >= tonumber(most) then return call('SISMEMBER', key, id) end
  call('SADD', key, id)
  if count == 0 then call('EXPIRE', key, seconds) end
  return 1
end
