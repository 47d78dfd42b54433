-- Replaces some fields of a shard that no worker has acquired, if all are as they were read.
--
-- KEYS: the shard, and its schedule
-- ARGV: the token that the shard must have; then for each field its name, its value
--       as read or '' for absent, its new value, and its new score or '' to keep that
-- Returns: 0 if applied, 1 if a field has changed, 2 for another token.
if string.match(redis.call('HGET', KEYS[1], '#fence') or '', '^(.*):') ~= ARGV[1] then
  return {2}
end
for i = 2, #ARGV, 4 do
  if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then
    return {1}
  end
end
-- Removing first lets the writes through on a full Redis.
redis.call('HDEL', KEYS[1], '#none')
for i = 2, #ARGV, 4 do
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
  if ARGV[i + 3] ~= '' then
    redis.call('ZADD', KEYS[2], ARGV[i + 3], ARGV[i])
  end
end
return {0}
