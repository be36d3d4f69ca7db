-- The one way to take something out of a journal: for erasure and retention.

-- Replaces facts, by number; an empty text removes one. A stream cannot be edited, so it is copied.
-- Returns 0 and does nothing when the session has moved on from `seen`, or while a live worker
-- holds it. With `evict`, that worker loses its lease instead.
function P.rewrite(session, seen, epoch, evict, changes, length, ops)
  local key, journal, draft = session_key(session), 'by:journal:' .. session, 'by:draft'
  local has = call('HMGET', key, 'epoch', 'length', 'inputs', 'phase', 'chat')
  if has[1] == epoch then return 1 end
  if not has[5] or table.concat({has[1] or '', has[2] or 0, has[3] or 0}, ' ') ~= seen then return 0 end
  if has[4] == 'leased' then
    if evict ~= '1' and tonumber(call('ZSCORE', DUE, session) or 0) > now() then return 0 end
    unlease(session)
    enqueue(session, 'LPUSH')
  end
  changes = cjson.decode(changes)
  call('DEL', draft)
  local function add(number, fact)
    fact = changes[number] or fact
    if fact ~= '' then call('XADD', draft, number .. '-0', 'fact', fact) end
  end
  local from = '-'
  repeat
    local entries = call('XRANGE', journal, from, '+', 'COUNT', 500)
    for _, entry in ipairs(entries) do
      add(string.match(entry[1], '^%d+'), entry[2][2])
      from = '(' .. entry[1]
    end
  until #entries == 0
  for number = (has[2] or 0) + 1, tonumber(length) do add(tostring(number), '') end
  if call('EXISTS', draft) == 1 then call('RENAME', draft, journal) else call('DEL', journal) end
  call('HSET', key, 'epoch', epoch, 'length', length)
  return P.apply(ops)
end

-- Takes a call out of the audit, unless a later fact has become its line.
function P.unlist_call(id, place)
  if call('HGET', 'by:call-places', id) ~= place then return 0 end
  call('HDEL', 'by:call-places', id)
  call('ZREM', 'by:calls', id)
  return call('ZREM', 'by:largest', id)
end

-- Ends a session that has nothing left but audit lines. Its record goes with the last of those.
function P.close_session(session, bot, chat_key)
  local key, chat, speakers = session_key(session), 'by:chat:' .. chat_key, 'by:speakers:' .. session
  unlease(session)
  for _, person in ipairs(call('SMEMBERS', speakers)) do
    call('ZREM', 'by:spoke:' .. bot .. ':' .. person, session)
  end
  call('DEL', 'by:inbox:' .. session, speakers)
  call('ZREM', 'by:sessions', session)
  call('ZREM', 'by:room:' .. call('HGET', key, 'room'), session)
  call('ZREM', 'by:aging:content:' .. bot, session)
  if call('HGET', chat, 'session') == session then
    call('HDEL', chat, 'session')
    if call('HGET', chat, 'room') == chat_key then call('HDEL', chat, 'room') end
  end
  if call('EXISTS', 'by:journal:' .. session) == 0 then return call('DEL', key) end
  call('HDEL', key, 'run', 'state', 'owner')
  return call('HSET', key, 'replay_from', call('HGET', key, 'length') + 1)
end

-- The run at work was taken out of the journal. What waited behind it needs a worker.
function P.cancel_run(session)
  local key = session_key(session)
  if call('HEXISTS', key, 'phase') == 0 and call('EXISTS', 'by:inbox:' .. session) == 1 then
    enqueue(session, 'RPUSH')
  end
  return call('HSET', key, 'state', 'cancelled')
end
