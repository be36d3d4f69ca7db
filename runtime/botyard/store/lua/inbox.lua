-- A session's inbox is a hash from a rising number to an input.

-- Appends an input and sees to it that a worker looks.
function P.put(session, input)
  local key = session_key(session)
  if call('EXISTS', key) == 0 then return 0 end
  call('HSET', 'by:inbox:' .. session, call('HINCRBY', key, 'inputs', 1), input)
  local phase = call('HGET', key, 'phase')
  if phase == 'leased' then call('PUBLISH', 'by:poke', session)
  elseif not phase then enqueue(session, 'RPUSH') end
  return 1
end

-- The chat's session. It becomes `new` when the chat has none, or when `fresh` is '1'.
function P.open(chat_key, chat, new, fresh)
  local key = 'by:chat:' .. chat_key
  local session, room, moved_key, moved_chat =
    unpack(call('HMGET', key, 'session', 'room', 'moved_key', 'moved_chat'))
  if moved_key then return P.open(moved_key, moved_chat, new, fresh) end
  if session and fresh ~= '1' and call('EXISTS', session_key(session)) == 1 then return session end
  room = room or chat_key
  call('HSET', key, 'session', new, 'room', room)
  if call('HSETNX', session_key(new), 'chat', chat) == 1 then
    call('HSET', session_key(new), 'room', room, 'created', now(), 'updated', now())
    call('ZADD', 'by:sessions', now(), new)
    call('ZADD', 'by:room:' .. room, now(), new)
  end
  return new
end

-- Intake. Returns {'accepted' | 'repeat' | 'full' | 'flood', session}. A limit of 0 is none.
function P.accept(id, input, chat_key, chat, session, fresh, speaker, inbox_limit, rate_limit)
  local seen = call('GET', 'by:seen:' .. id)
  if seen then return {'repeat', seen} end
  if session == '' then session = P.open(chat_key, chat, id, fresh) end
  if inbox_limit ~= '0' and call('HLEN', 'by:inbox:' .. session) >= tonumber(inbox_limit) then
    return {'full', session}
  end
  if rate_limit ~= '0' then
    local key = 'by:rate:' .. speaker
    if call('INCR', key) == 1 then call('EXPIRE', key, 60) end
    if tonumber(call('GET', key)) > tonumber(rate_limit) then return {'flood', session} end
  end
  call('SET', 'by:seen:' .. id, session, 'EX', 3 * 86400)
  if speaker ~= '' then call('ZADD', 'by:spoke:' .. speaker, now(), session) end
  P.put(session, input)
  return {'accepted', session}
end

-- Settles an approval request once. Returns its verdict and whether this call gave it.
function P.decide(id, verdict, decision, expiry, token)
  local key = 'by:approval:' .. id
  local session, expires, given, by = unpack(call('HMGET', key, 'session', 'expires', 'verdict', 'token'))
  if not session then return {'expired', 0} end
  if given then return {given, by == token and 1 or 0} end
  if now() >= tonumber(expires) then verdict, decision = 'expired', expiry end
  call('HSET', key, 'verdict', verdict, 'token', token)
  call('EXPIRE', key, 30 * 86400)
  call('ZREM', 'by:approvals', id)
  P.put(session, decision)
  return {verdict, 1}
end
