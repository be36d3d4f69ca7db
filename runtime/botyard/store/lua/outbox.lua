-- The reading end of the outbox. An entry is known by the digest of its text, so a call that is
-- repeated after the entry has gone touches no other.
local UNDELIVERED = 'by:undelivered'

local function keys(route, chat)
  local at = route .. ':' .. chat
  return 'by:outbox:' .. at, 'by:progress:' .. at, 'by:preview:' .. at
end

local function is_first(outbox, digest)
  local entry = call('LINDEX', outbox, 0)
  return entry and redis.sha1hex(entry) == digest
end

local function pop(route, chat, digest, ops)
  local outbox, progress = keys(route, chat)
  P.apply(ops)
  call('LPOP', outbox)
  call('HDEL', progress, digest, 'failing_since')
end

-- Returns 0 without the lease, {} for an empty outbox, else the first entry and how far it got.
function P.first(route, chat, holder)
  if not has_route(route, holder) then return 0 end
  local outbox, progress, preview = keys(route, chat)
  local entry = call('LINDEX', outbox, 0)
  if not entry then
    call('SREM', 'by:ready:' .. route, chat)
    return {}
  end
  local digest = redis.sha1hex(entry)
  return {entry, digest, call('HGET', progress, digest), unpack(call('HMGET', preview, 'run', 'id'))}
end

-- A send that happened is recorded even without the lease, which spares the next holder a repeat.
function P.sent(route, chat, holder, digest, parts, total, replaced, ops)
  local outbox, progress, preview = keys(route, chat)
  if is_first(outbox, digest) then
    if tonumber(parts) >= tonumber(total) then pop(route, chat, digest, ops)
    elseif tonumber(parts) > tonumber(call('HGET', progress, digest) or 0) then
      call('HSET', progress, digest, parts)
      call('HDEL', progress, 'failing_since')
    end
    if call('HGET', preview, 'id') == replaced then
      call('HDEL', preview, 'id')
      call('HINCRBY', preview, 'replaced', 1)
    end
  end
  return P.first(route, chat, holder)
end

-- Returns for how many seconds the first entry has been failing.
function P.failing(route, chat, holder)
  if not has_route(route, holder) then return 0 end
  local _, progress = keys(route, chat)
  call('HSETNX', progress, 'failing_since', now())
  return now() - call('HGET', progress, 'failing_since')
end

function P.give_up(route, chat, holder, digest, id, record, ops)
  if has_route(route, holder) and is_first((keys(route, chat)), digest) then
    call('HSET', UNDELIVERED, id, record)
    pop(route, chat, digest, ops)
  end
  return P.first(route, chat, holder)
end

-- Ends an undelivered entry: with `entry`, by posting it again from where it stopped.
function P.clear(id, token, route, chat, entry, parts)
  local done = 'by:once:cleared:' .. token
  if call('EXISTS', done) == 1 then return 1 end
  if call('HEXISTS', UNDELIVERED, id) == 0 then return 0 end
  call('SET', done, 1, 'EX', 3600)
  call('HDEL', UNDELIVERED, id)
  if not entry then return 1 end
  local _, progress = keys(route, chat)
  call('HSET', progress, redis.sha1hex(entry), parts)
  return P.post(route, chat, entry)
end

-- Returns nothing unless the run is at work and the chat's outbox is empty.
function P.stage(route, chat, holder, session, run)
  local outbox, _, preview = keys(route, chat)
  local current, state = unpack(call('HMGET', session_key(session), 'run', 'state'))
  if not has_route(route, holder) or current ~= run or state ~= 'running'
    or call('EXISTS', outbox) == 1 then return false end
  local of, id, replaced = unpack(call('HMGET', preview, 'run', 'id', 'replaced'))
  return {of == run and id, replaced or '0'}
end

function P.previewed(route, chat, _, session, run, id)
  local _, _, preview = keys(route, chat)
  call('HSET', preview, 'session', session, 'run', run, 'id', id)
  return call('EXPIRE', preview, 7 * 86400)
end

-- Forgets a preview that nothing will replace, and returns its id.
function P.abandoned(route, chat, holder)
  local outbox, _, preview = keys(route, chat)
  local session, run, id = unpack(call('HMGET', preview, 'session', 'run', 'id'))
  if not (id and has_route(route, holder)) or call('EXISTS', outbox) == 1 then return false end
  local current, state = unpack(call('HMGET', session_key(session), 'run', 'state'))
  if current == run and (state == 'running' or state == 'waiting') then return false end
  call('HDEL', preview, 'id')
  return id
end
