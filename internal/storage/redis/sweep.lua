-- Removes all that a shard of a retired space holds.
--
-- KEYS: the shard, its schedule, its queue, its order
-- ARGV: the generation that follows the retired ones
-- Returns: 1 if it removed anything, else 0.
local record = redis.call('HMGET', KEYS[1], '#generation', '#fence')
if tonumber(record[1] or 0) >= tonumber(ARGV[1]) or redis.call('UNLINK', unpack(KEYS)) == 0 then
  return 0
end

-- Two fields stay. The generation shuts out a former host that is down and does
-- not know it yet, and makes a late run of this script harmless. The sequence
-- never restarts, because receivers tell a late duplicate of a send by it.
local seq = string.match(record[2] or ':0', ':(%d+)$')
redis.call('HSET', KEYS[1], '#generation', ARGV[1], '#fence', 'deleted:' .. seq)
return 1
