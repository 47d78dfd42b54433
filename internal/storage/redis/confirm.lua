-- Ends a script that WAIT follows; the script itself is the function 'script'.
--
-- WAIT covers a connection's last write and all that Redis did before it. So a run that
-- changes nothing (a read, or a repeat) writes too, and thereby waits for what it saw.
-- The write leaves nothing behind, and removing first lets it through on a full Redis.
local out, refusal = script(), nil
for _, key in ipairs(KEYS) do
  refusal = redis.pcall('HDEL', key, '#none')
  -- One damaged key must not fail the other shards of a batch.
  if type(refusal) == 'number' then
    redis.call('HSET', key, '#none', '')
    redis.call('HDEL', key, '#none')
    return out
  end
end
return refusal
