-- Puts a new token in a shard's record, if the old one is as the caller last read it.
--
-- KEYS: the shard
-- ARGV: the token last read, or ''; the new token; the assignment's epoch; the owner's UID;
--       the space's generation
-- Returns: status, token, sequence, epoch, the last three as the record has them now.
--          The status is 0 for acquired, 1 for another token, 2 for a higher epoch,
--          3 for a later generation. The sequence is text, which keeps all its digits.
local record = redis.call('HMGET', KEYS[1], '#fence', '#epoch', '#generation')
local token, seq = string.match(record[1] or ':0', '^(.*):(%d+)$')
local epoch = tonumber(record[2] or 0)
local generation = tonumber(record[3] or 0)

if generation > tonumber(ARGV[5]) then
  return {3, token, seq, epoch}
elseif token == ARGV[2] then
  return {0, token, seq, epoch}
elseif epoch > tonumber(ARGV[3]) then
  return {2, token, seq, epoch}
elseif token ~= ARGV[1] then
  return {1, token, seq, epoch}
end

-- Removing first lets the write through on a full Redis, so reads survive a failover there.
redis.call('HDEL', KEYS[1], '#owner')
-- The sequence never restarts, so a record that Redis has set back can be told.
redis.call('HSET', KEYS[1], '#fence', ARGV[2] .. ':' .. seq, '#epoch', ARGV[3], '#owner', ARGV[4])
if generation < tonumber(ARGV[5]) then
  redis.call('HSET', KEYS[1], '#generation', ARGV[5])
end
return {0, ARGV[2], seq, tonumber(ARGV[3])}
