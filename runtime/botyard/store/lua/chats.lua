-- Gives a chat a new id. Its room keeps its name, and with it its memory.
function P.move_chat(old, new, chat)
  if old == new or call('EXISTS', 'by:chat:' .. old) == 0 then return 0 end
  local session = call('HGET', 'by:chat:' .. old, 'session')
  if session and call('EXISTS', session_key(session)) == 1 then
    call('HSET', session_key(session), 'chat', chat)
  end
  call('RENAME', 'by:chat:' .. old, 'by:chat:' .. new)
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
