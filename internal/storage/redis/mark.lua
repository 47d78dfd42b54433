-- Stores one copy of a master's mark, unless a later one is there.
--
-- KEYS: the hash of marks
-- ARGV: the master's field; the mark's serial number; the mark, which begins with that number
local held = redis.call('HGET', KEYS[1], ARGV[1]) or ''
if tonumber(string.match(held, '^{"serial":(%d+)') or -1) < tonumber(ARGV[2]) then
  -- Removing first lets the write through on a full Redis.
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
end
return 1
