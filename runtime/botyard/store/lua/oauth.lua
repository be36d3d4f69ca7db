-- A login is renewed by one process at a time, because a refresh token may work only once.

function P.claim_login(key, owner, milliseconds)
  call('SET', key .. ':renewing', owner, 'NX', 'PX', milliseconds)
  return call('GET', key .. ':renewing') == owner and 1 or 0
end

-- Swaps `old` for `new`, or for nothing when that is empty. A login or logout since then stands.
function P.release_login(key, owner, old, new)
  if call('GET', key) == old then
    if new == '' then call('DEL', key) else call('SET', key, new) end
  end
  if call('GET', key .. ':renewing') == owner then call('DEL', key .. ':renewing') end
  return 1
end
