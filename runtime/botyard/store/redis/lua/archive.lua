-- Copying sessions to SQL, letting go of them, and taking them back. A session's `copied` is the
-- number of the last fact that SQL is known to have. Facts up to its `floor` have left Redis, and
-- the floor is always below `replay_from`, so a worker finds here all that it needs.

-- Changes when a journal is rewritten, or when a new session takes an old one's id.
local function generation(created, epoch) return (created or '') .. ' ' .. (epoch or '') end
local function generation_of(session) return generation(fields_of(session, 'created', 'epoch')) end

local function as_number(text) return tonumber(text or 0) or 0 end
local function number_in(session, field) return as_number(fields_of(session, field)) end

-- Returns the people whose messages were removed from a session, but who still count as in it.
local function silent_members(session)
  local people, read, chat = {}, pcall(cjson.decode, fields_of(session, 'chat'))
  for _, person in ipairs(read and call('SMEMBERS', people_in_key(session)) or {}) do
    if call('ZSCORE', sessions_of_key(chat.bot, person), session) then people[#people + 1] = person end
  end
  return people
end

-- Whether a session is queued or leased, and so will soon have more to copy. One that is far
-- behind, or was rewritten, does not count.
local function can_wait(session)
  local phase, length, copied, epoch = fields_of(session, 'phase', 'length', 'copied', 'epoch')
  copied = as_number(copied)
  return phase and as_number(length) - copied < 50 and (copied > 0 or not epoch)
end

-- Returns some of the sessions that SQL is behind on, and whether to look for more at once. With
-- `at_leisure`, a crowd is not copied at each step of its turns, but when they are over.
local function to_copy(most, at_leisure)
  local some = call('SRANDMEMBER', UNCOPIED, most)
  if #some < most or not at_leisure then return some, #some == most end
  local due = {}
  for _, session in ipairs(some) do
    if not can_wait(session) then due[#due + 1] = session end
  end
  return due, #due > most / 2
end

-- Returns ids of deleted sessions, what SQL lacks of others, which is about `room` facts in all,
-- and whether more sessions are waiting.
function P.uncopied(most, room, at_leisure)
  local copies, sessions, has_more = {}, to_copy(tonumber(most), at_leisure == '1')
  room = tonumber(room)
  for _, session in ipairs(sessions) do
    local fields, copied, epoch = redis.pcall('HGETALL', session_key(session)), fields_of(session, 'copied', 'epoch')
    local after = as_number(copied)
    if #fields == 0 then
      call('SREM', UNCOPIED, session)
    elseif room > 0 then
      local entries = redis.pcall('XRANGE', journal_key(session), (after + 1) .. '-0', '+', 'COUNT', room)
      local facts = {}
      for n, entry in ipairs(entries) do facts[2 * n - 1], facts[2 * n] = entry[1], entry[2][2] end
      copies[#copies + 1] = {session, fields, after, facts, #entries < room and 1 or 0,
        call('ZSCORE', SESSIONS, session) and 1 or 0,
        after == 0 and epoch and silent_members(session) or {}}
      room = room - #entries
    end
  end
  return {call('SRANDMEMBER', DELETED, most), copies, has_more and 1 or 0}
end

-- Records what SQL has made durable. Returns each session whose summarised past may leave, with
-- its floor and the number up to which it may.
function P.mark_copied(deleted, marks)
  for _, session in ipairs(cjson.decode(deleted)) do call('SREM', DELETED, session) end
  local summarised, time = {}, now()
  for _, mark in ipairs(cjson.decode(marks)) do
    local session, marked, copied = unpack(mark)
    local created, epoch, floor, length, updated, replay_from =
      fields_of(session, 'created', 'epoch', 'floor', 'length', 'updated', 'replay_from')
    if generation(created, epoch) == marked then
      floor = as_number(floor)
      local is_whole = copied >= as_number(length)
      call(is_whole and 'SREM' or 'SADD', UNCOPIED, session)
      call('HSET', session_key(session), 'copied', math.max(copied, floor))
      if is_whole then call('ZADD', COPIED, math.min(time, as_number(updated)), session) end
      local past = math.min(copied, as_number(replay_from) - 1)
      if past > floor then summarised[#summarised + 1] = {session, floor, past} end
    end
  end
  return summarised
end

-- Returns a page of the sessions that have been idle for `seconds`: the id, room, floor and the
-- seconds of each.
function P.idle(seconds, skip, most)
  local found, time = {}, now()
  local flat = call('ZRANGEBYSCORE', COPIED, '-inf', time - seconds, 'WITHSCORES', 'LIMIT', skip, most)
  for n = 1, #flat, 2 do
    local session = flat[n]
    found[#found + 1] = {session, fields_of(session, 'room') or '', number_in(session, 'floor'),
      tostring(time - flat[n + 1])}
  end
  return found
end

local function is_at_rest(session)
  local phase, state, hold = fields_of(session, 'phase', 'state', 'hold')
  return not (phase or hold or state == 'running' or state == 'waiting')
    and call('EXISTS', inbox_key(session)) == 0
end

local function unindex(departure)
  local prefix = departure.session .. ':'
  local function is_here(index, id) return string.sub(call('HGET', index, id) or '', 1, #prefix) == prefix end
  for _, run in ipairs(departure.runs) do
    if is_here(RUNS, run) then call('HDEL', RUNS, run) end
    call('DEL', run_spend_key(run))
  end
  for _, id in ipairs(departure.calls) do
    if is_here(CALL_PLACES, id) then
      call('HDEL', CALL_PLACES, id) call('ZREM', CALLS, id) call('ZREM', LARGEST, id)
    end
  end
end

local function remove_session(departure)
  local session = departure.session
  for _, person in ipairs(departure.people) do
    call('ZREM', sessions_of_key(departure.bot, person), session)
  end
  call('ZREM', room_key(fields_of(session, 'room') or ''), session)
  for _, index in ipairs({SESSIONS, COPIED, aging_key('content', departure.bot),
    aging_key('audit', departure.bot)}) do call('ZREM', index, session) end
  call('UNLINK', session_key(session), journal_key(session), people_in_key(session))
end

-- Lets go of sessions, or of their facts up to a number, where SQL has just been seen to hold
-- them. See `Departure` in archive.py. Returns how many whole sessions went.
function P.depart(departures)
  local gone = 0
  for _, departure in ipairs(cjson.decode(departures)) do
    local session, upto = departure.session, departure.upto
    if call('EXISTS', session_key(session)) == 0 then
      call('ZREM', COPIED, session)
    elseif generation_of(session) ~= departure.generation
      or departure.whole and (upto < number_in(session, 'length') or call('SISMEMBER', UNCOPIED, session) == 1) then
      call('ZREM', COPIED, session)
      call('SADD', UNCOPIED, session)
    elseif departure.whole and is_at_rest(session) then
      remove_session(departure)
      unindex(departure)
      call('SET', ARCHIVED, 1)
      gone = gone + 1
    elseif departure.whole then
      call('ZADD', COPIED, now(), session)
    elseif upto > number_in(session, 'floor') and upto < number_in(session, 'replay_from') then
      call('XTRIM', journal_key(session), 'MINID', (upto + 1) .. '-0')
      call('HSET', session_key(session), 'floor', upto)
      unindex(departure)
      call('SET', ARCHIVED, 1)
    end
  end
  return gone
end

-- Returns the number up to which a session's facts are only in SQL, or -1 if all of them are.
local function floor_of(session)
  if call('EXISTS', session_key(session)) == 1 then return number_in(session, 'floor') end
  return may_be_archived(session) and -1 or 0
end

-- Returns each session's fields, or nothing for one that may be archived.
function P.records(sessions)
  local found = {}
  for n, session in ipairs(cjson.decode(sessions)) do
    found[n] = floor_of(session) ~= -1 and {unpack(redis.pcall('HGETALL', session_key(session)))}
  end
  return found
end

-- Returns that number with a page of the journal, as of one moment.
function P.page(session, command, from, to, most)
  return {floor_of(session), call(command, journal_key(session), from, to, 'COUNT', most)}
end

-- Returns the token of the request to wake a session, or nothing if it is not archived.
function P.ask_to_wake(session)
  if floor_of(session) ~= -1 then return false end
  ask_to_wake(session)
  return call('HGET', WAKING, session)
end

-- A group that got a new id while its session was away has left its address behind.
local function current_address(encoded)
  local read, chat = pcall(cjson.decode, encoded)
  local moved = read and call('HGET', chat_key(chat.bot .. ':' .. chat.channel .. ':' .. chat.id), 'moved_chat')
  return moved and current_address(moved) or encoded
end

local function restore(session, back)
  local key, fields = session_key(session), back.fields
  for _, name in ipairs({'chat', 'room', 'created', 'updated', 'length', 'run', 'state', 'owner',
    'replay_from', 'epoch', 'jobs', 'copied', 'floor'}) do
    if fields[name] then call('HSET', key, name, fields[name]) end
  end
  if fields.chat then call('HSET', key, 'chat', current_address(fields.chat)) end
  for _, fact in ipairs(back.facts) do call('XADD', journal_key(session), fact[1] .. '-0', 'fact', fact[2]) end
  for _, member in ipairs(back.members) do
    call('ZADD', sessions_of_key(back.bot, member[1]), 'NX', member[2], session)
    call('SADD', people_in_key(session), member[1])
  end
  if back.listed then
    call('ZADD', SESSIONS, tonumber(fields.updated) or 0, session)
    call('ZADD', room_key(fields.room or ''), tonumber(fields.created) or 0, session)
  end
end

-- Takes an archived session back, and queues it if input waits. `request` is its entry in WAKING
-- from before SQL was read, so a session that has come and gone since is not set back. `back` is
-- a `Return`, or null if SQL has no such session: its chat, if one asked, then starts anew.
function P.wake(session, request, back)
  if call('HGET', WAKING, session) ~= request then return 0 end
  local key, chat = session_key(session), string.match(request, '^%S+ (.*)$')
  back = cjson.decode(back)
  if call('EXISTS', key) == 0 and back == cjson.null and chat == '' then
    call('DEL', inbox_key(session))
  elseif call('EXISTS', key) == 0 then
    if back == cjson.null then
      local place = cjson.decode(chat)
      P.open(place.bot .. ':' .. place.channel .. ':' .. place.id, chat, session, '1')
    else
      restore(session, back)
    end
    local inputs = call('HLEN', inbox_key(session))
    -- The fence is higher than any that a frozen worker may still hold.
    call('HSET', key, 'inputs', inputs, 'fence', string.format('%d', now() * 1000))
    call('ZADD', COPIED, now(), session)
    if inputs > 0 then enqueue(session, 'RPUSH') end
  end
  return call('HDEL', WAKING, session)
end
