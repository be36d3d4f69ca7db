-- What every script starts with. Redis refuses a script for lack of memory only at its first
-- write, so a procedure that adds data begins with a write that adds.
local P = {}
local call = redis.call

local function now()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

local function session_key(session) return 'by:session:' .. session end

-- Runs a JSON list of ops: procedures by their lower-case names, else Redis commands.
function P.apply(ops)
  for _, op in ipairs(cjson.decode(ops)) do
    if P[op[1]] then P[op[1]](unpack(op, 2)) else call(unpack(op)) end
  end
  return 1
end

function P.once(key, seconds, ops)
  if not call('SET', 'by:once:' .. key, 1, 'NX', 'EX', seconds) then return 0 end
  return P.apply(ops)
end
