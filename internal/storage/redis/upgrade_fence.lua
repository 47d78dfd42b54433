-- Shuts release 1 out of a shard: its commits fail at the token, and its
-- acquisitions and local regions at the generation.
--
-- KEYS: the shard
-- ARGV: the space's new generation; the token
-- Returns: 1 if the shard may hold data to convert, else 0.
local record = redis.call('HMGET', KEYS[1], '#generation', '#fence')
local token, seq = string.match(record[2] or ':0', '^(.*):(%d+)$')

-- The generation makes a late run harmless. Removing first lets the write through on a full Redis.
if tonumber(record[1] or 0) < tonumber(ARGV[1]) then
  redis.call('HDEL', KEYS[1], '#owner')
  redis.call('HSET', KEYS[1], '#generation', ARGV[1])
  if record[2] then
    token = ARGV[2]
    redis.call('HSET', KEYS[1], '#fence', token .. ':' .. (seq or '0'))
  end
end
return {token == ARGV[2] and 1 or 0}
