-- Replaces some fields of a shard that no worker has acquired, if all are as they were read.
--
-- KEYS: the shard
-- ARGV: the token that the shard must have; then for each field its name, its value
--       as read or '' for absent, and its new value
-- Returns: 0 if applied, 1 if a field has changed, 2 for another token.
if string.match(redis.call('HGET', KEYS[1], '#fence') or '', '^(.*):') ~= ARGV[1] then
  return {2}
end
for i = 2, #ARGV, 3 do
  if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then
    return {1}
  end
end
-- Removing first lets the writes through on a full Redis.
redis.call('HDEL', KEYS[1], '#none')
for i = 2, #ARGV, 3 do
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
end
return {0}
