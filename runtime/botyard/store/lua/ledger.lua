-- Spend, in millionths of a dollar and in tokens. An account is a prefix of fields in a hash.
-- A session holds at most one reservation, so a dead worker's is found through its lease.

local function book(accounts, what, usd, tokens, requests)
  for _, account in ipairs(accounts) do
    local key, field = account.key, account.name .. '|' .. what
    call('HINCRBY', key, field .. '_usd', string.format('%d', usd))
    call('HINCRBY', key, field .. '_tokens', string.format('%d', tokens))
    if requests then call('HINCRBY', key, field, requests) else call('EXPIRE', key, account.ttl) end
  end
end

-- Turns the reservation into spend. Without amounts, all of it: the request may have been billed.
function P.settle(session, usd, tokens)
  local hold = call('HGET', session_key(session), 'hold')
  if not hold then return 0 end
  hold = cjson.decode(hold)
  call('HDEL', session_key(session), 'hold')
  book(hold.accounts, 'held', 0 - hold.usd, 0 - hold.tokens, -1)
  book(hold.accounts, 'spent', usd or hold.usd, tokens or hold.tokens)
  return 1
end

-- Returns {'ok'}, {'wait'} when only others' reservations are in the way, {'lost'} without the
-- lease, or {'over', account number, dollars left, tokens left}.
function P.reserve(session, fence, encoded)
  if call('HGET', session_key(session), 'fence') ~= fence then return {'lost'} end
  P.settle(session, 0, 0)
  local hold, busy = cjson.decode(encoded), false
  for n, account in ipairs(hold.accounts) do
    local name = account.name
    local has = call('HMGET', account.key, name .. '|spent_usd', name .. '|spent_tokens',
      name .. '|held_usd', name .. '|held_tokens', name .. '|held')
    local usd, tokens = account.usd - (has[1] or 0), account.tokens - (has[2] or 0)
    if hold.usd > math.max(usd, 0) or hold.tokens > tokens then return {'over', n, usd, tokens} end
    busy = busy or hold.usd > 0 and hold.usd > usd - (has[3] or 0)
      or hold.tokens > tokens - (has[4] or 0) or tonumber(has[5] or 0) >= account.requests
  end
  if busy then return {'wait'} end
  call('HSET', session_key(session), 'hold', encoded)
  book(hold.accounts, 'held', hold.usd, hold.tokens, 1)
  return {'ok'}
end
