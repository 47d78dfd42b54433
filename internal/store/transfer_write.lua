-- Writes imported fields to a shard, unless a worker has acquired it.
--
-- KEYS: the shard, its schedule
-- ARGV: the import's fence; then for each field its name, its value, and its score or 0
-- Returns: 1 if written, or 0 if the shard has another fence.
local fence = redis.call('HGET', KEYS[1], '#fence')
if fence and fence ~= ARGV[1] then
  return {0}
end
redis.call('HSET', KEYS[1], '#fence', ARGV[1])
for i = 2, #ARGV, 3 do
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  if ARGV[i + 2] ~= '0' then
    redis.call('ZADD', KEYS[2], ARGV[i + 2], ARGV[i])
  end
end
return {1}
