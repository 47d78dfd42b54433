-- Writes imported fields to a shard, unless a worker has acquired it. It follows unpack.lua and apply.lua.
--
-- KEYS: the shard, its schedule, its queue, its order
-- ARGV: the import's fence; then the operations
-- Returns: 1 if written, or 0 if the shard has another fence.
local fence = redis.call('HGET', KEYS[1], '#fence')
if fence and fence ~= ARGV[1] then
  return {0}
end
redis.call('HSET', KEYS[1], '#fence', ARGV[1])
apply(2)
return {1}
