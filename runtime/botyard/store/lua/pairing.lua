-- Returns a person's open pairing request, made now if there was none and there is room.
function P.ask_pairing(bot, person, request, seconds, most)
  local index, key = 'by:pairings:' .. bot, 'by:pairing:' .. bot .. ':' .. person
  local open = call('GET', key)
  if open then return open end
  call('ZREMRANGEBYSCORE', index, 0, now())
  if call('ZCARD', index) >= tonumber(most) then return false end
  call('SET', key, request, 'EX', seconds)
  call('ZADD', index, now() + seconds, person)
  return request
end
