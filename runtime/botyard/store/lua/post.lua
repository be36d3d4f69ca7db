-- Adds an entry to a chat's outbox. `route` is 'bot:channel'.
function P.post(route, chat, entry)
  call('RPUSH', 'by:outbox:' .. route .. ':' .. chat, entry)
  call('SADD', 'by:ready:' .. route, chat)
  call('PUBLISH', 'by:mail:' .. route, chat)
  return 1
end
