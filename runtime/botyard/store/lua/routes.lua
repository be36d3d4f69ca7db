-- The lease on a route, 'bot:channel'. The last holder's name outlasts the lease, so a holder
-- whose renewal is late can tell whether anyone else had the route meanwhile.
local function route_key(route) return 'by:route:' .. route end
local function has_route(route, holder) return call('HGET', route_key(route), 'holder') == holder end

-- A lease held from the same `seat` is taken at once: its holder is known to be dead.
function P.take_route(route, holder, seconds, seat, succeed)
  local key, time = route_key(route), now()
  local last, last_seat, ends = unpack(call('HMGET', key, 'holder', 'seat', 'ends'))
  if ends and last ~= holder and not (succeed == '1' and last_seat == seat) then
    if time < tonumber(ends) then return 0 end
    -- Nobody has looked for a while, so the store may have been away: let the holder renew first.
    if time > ends + 2 then
      call('HSET', key, 'ends', time + 1.5)
      return 0
    end
  end
  call('HSET', key, 'holder', holder, 'seat', seat, 'ends', time + seconds)
  return 1
end

function P.renew_route(route, holder, seconds)
  if not has_route(route, holder) then return 0 end
  call('HSET', route_key(route), 'ends', now() + seconds)
  return 1
end

function P.release_route(route, holder)
  if not has_route(route, holder) then return 0 end
  call('DEL', route_key(route))
  return call('PUBLISH', 'by:vacant:' .. route, '')
end

function P.route_is_held(route)
  return now() < tonumber(call('HGET', route_key(route), 'ends') or 0)
end

-- An empty `holder` needs no lease.
function P.keep_note(route, holder, key, value)
  if holder ~= '' and not has_route(route, holder) then return 0 end
  call('HSET', 'by:notes:' .. route, key, value)
  return 1
end
