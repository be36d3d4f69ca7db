-- The writes that fill inboxes and outboxes. `chat` is a chat's key, and `encoded` its JSON.

-- Whether a session that Redis lacks may be in SQL. See archive.lua.
local function may_be_archived(session)
  return call('EXISTS', ARCHIVED) == 1 and call('SISMEMBER', DELETED, session) == 0
end

-- Asks the workers to bring a session back. A request is a token, a space, and the chat that asks.
local function ask_to_wake(session, encoded_chat)
  if call('HSETNX', WAKING, session, now() .. ' ' .. (encoded_chat or '')) == 1 then
    call('PUBLISH', WAKING, '')
  end
end

-- Appends an input to a session's inbox, and queues the session or tells the worker that has it.
function P.put(session, input)
  local key = session_key(session)
  -- The input names its files, so they are not swept. In a text, these quotes would be escaped.
  for blob in string.gmatch(input, '"blob":"([^"]+)"') do call('HDEL', UNNAMED, blob) end
  if call('EXISTS', key) == 0 then
    if not may_be_archived(session) then return 0 end
    call('HSET', inbox_key(session), call('HLEN', inbox_key(session)) + 1, input)
    ask_to_wake(session)
    return 1
  end
  call('HSET', inbox_key(session), count_up(key, 'inputs'), input)
  local phase = call('HGET', key, 'phase')
  if phase == 'leased' then call('PUBLISH', POKE_TOPIC, session)
  elseif not phase then enqueue(session, 'RPUSH') end
  return 1
end

function CHECK.put(session)
  expect(session_key(session), 'hash') expect(inbox_key(session), 'hash') expect(DUE, 'zset')
  expect(UNNAMED, 'hash')
  rq_check()
end

-- Returns the chat's session. That becomes `new` when the chat has none, or when `fresh` is '1'.
function P.open(chat, encoded, new, fresh)
  local key = chat_key(chat)
  local session, room, moved, moved_encoded =
    unpack(call('HMGET', key, 'session', 'room', 'moved_key', 'moved_chat'))
  if moved then return P.open(moved, moved_encoded, new, fresh) end
  if session and fresh ~= '1' then
    if call('EXISTS', session_key(session)) == 1 then return session end
    if may_be_archived(session) then
      ask_to_wake(session, encoded)
      return session
    end
  end
  room = room or chat
  call('HSET', key, 'session', new, 'room', room)
  if call('HSETNX', session_key(new), 'chat', encoded) == 1 then
    call('HSET', session_key(new), 'room', room, 'created', now(), 'updated', now())
    call('ZADD', SESSIONS, now(), new)
    call('ZADD', room_key(room), now(), new)
    call('SADD', UNCOPIED, new)
  end
  return new
end

function CHECK.open(chat, _, new)
  expect(chat_key(chat), 'hash') expect(session_key(new), 'hash') expect(SESSIONS, 'zset')
  expect(room_key(call('HGET', chat_key(chat), 'room') or chat), 'zset')
end

-- Returns the session that `P.open` would find for a chat, or ''.
local function session_in(chat)
  local session, moved = unpack(call('HMGET', chat_key(chat), 'session', 'moved_key'))
  return moved and session_in(moved) or session or ''
end

-- Whether so many of people's messages wait. Decisions, alarms and results do not count. In a
-- text, these quotes would be escaped.
local function is_full(session, limit)
  if call('HLEN', inbox_key(session)) < limit then return false end
  for _, input in ipairs(call('HVALS', inbox_key(session))) do
    local is_message = string.find(input, '"type":"message"', 1, true)
    if is_message and not string.find(input, '"receipt":{', 1, true) then limit = limit - 1 end
  end
  return limit <= 0
end

-- Returns {'repeat' | 'full' | 'flood', session} if `P.accept` would not take an input, and writes
-- nothing. For a repeat of a `key` that was not its input's id, the session is followed by '|id'.
function P.refusal(_, key, _, chat, _, session, fresh, bot, person, inbox_limit, rate_limit)
  local seen = call('GET', seen_key(key))
  if seen then return {'repeat', seen} end
  if session == '' and fresh ~= '1' then session = session_in(chat) end
  if inbox_limit ~= '0' and is_full(session, tonumber(inbox_limit)) then return {'full', session} end
  local rate = rate_key(bot, person)
  if rate_limit ~= '0' and tonumber(call('GET', rate) or 0) >= tonumber(rate_limit)
    and call('TTL', rate) <= 60 then return {'flood', session} end
  return false
end

-- Accepts an input, once for each `key`. Returns {'accepted', session} or the refusal. An empty
-- `session` means the chat's own, `person` is empty unless the input is a message, and a limit of
-- 0 is none.
function P.accept(...)
  local refusal = P.refusal(...)
  if refusal then return refusal end
  local id, key, input, chat, encoded, session, fresh, bot, person, _, rate_limit = ...
  if session == '' then session = P.open(chat, encoded, id, fresh) end
  call('SET', seen_key(id), session, 'EX', 3 * 86400)
  if key ~= id then call('SET', seen_key(key), session .. '|' .. id, 'EX', 3 * 86400) end
  if rate_limit ~= '0' then
    local rate = rate_key(bot, person)
    -- A count that would last over a minute was begun before the clock went back.
    if call('INCR', rate) == 1 or call('TTL', rate) > 60 then call('SET', rate, 1, 'EX', 60) end
  end
  if person ~= '' then call('ZADD', sessions_of_key(bot, person), now(), session) end
  P.put(session, input)
  return {'accepted', session}
end

function CHECK.accept(id, key, _, chat, _, session, _, bot, person)
  expect(seen_key(id), 'string') expect(seen_key(key), 'string')
  expect(rate_key(bot, person), 'string')
  expect(sessions_of_key(bot, person), 'zset')
  CHECK.open(chat, nil, id)
  CHECK.put(session ~= '' and session or call('HGET', chat_key(chat), 'session') or id)
end

-- Marks `key` as seen, so that no repeat of a refused input is accepted, and runs `ops`. It does
-- neither if the key has been seen before.
function P.decline(key, mark, ops)
  return call('SET', seen_key(key), mark, 'NX', 'EX', 3 * 86400) and run(ops) or 0
end

-- Decides an approval request once. Returns its verdict and whether this call gave it. The input
-- `decision` goes to the session's inbox, or `expiry` does if the request is overdue at `time`.
function P.decide(id, verdict, decision, expiry, token, time)
  local key = approval_key(id)
  local session, expires, given, by = unpack(call('HMGET', key, 'session', 'expires', 'verdict', 'token'))
  if not session then return {'expired', 0} end
  if given then return {given, by == token and 1 or 0} end
  if tonumber(time) >= (tonumber(expires) or 0) then verdict, decision = 'expired', expiry end
  call('HSET', key, 'verdict', verdict, 'token', token)
  call('EXPIRE', key, 30 * 86400)
  call('ZREM', APPROVALS, id)
  P.put(session, decision)
  return {verdict, 1}
end

function CHECK.decide(id)
  expect(approval_key(id), 'hash') expect(APPROVALS, 'zset')
  CHECK.put(call('HGET', approval_key(id), 'session') or '')
end

-- Adds an entry to the outbox of the chat with this `id` on a route.
function P.post(route, id, entry)
  call('RPUSH', outbox_key(route .. ':' .. id), entry)
  call('SADD', ready_key(route), id)
  call('PUBLISH', outbox_topic(route), id)
  return 1
end

function CHECK.post(route, id)
  expect(outbox_key(route .. ':' .. id), 'list') expect(ready_key(route), 'set')
end
