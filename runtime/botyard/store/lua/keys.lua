-- Gives a name to the key with this digest, and runs `ops`. Returns 0 when another key has it.
function P.name_key(name, digest, ops)
  call('HSETNX', 'by:key-names', name, digest)
  if call('HGET', 'by:key-names', name) ~= digest then return 0 end
  return P.apply(ops)
end

-- Removes the key with this digest, and runs `ops`, unless the name has gone to a newer key.
function P.unname_key(name, digest, ops)
  if call('HGET', 'by:key-names', name) ~= digest then return 0 end
  call('HDEL', 'by:key-names', name)
  return P.apply(ops)
end
