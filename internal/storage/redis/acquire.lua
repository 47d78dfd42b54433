-- Puts a new token in each shard's record, if the claim's epoch is above the record's,
-- or the old token is as the caller last read it. Either way a second run changes nothing.
--
-- KEYS: for each shard: the shard, its schedule, its queue
-- ARGV: for each shard: the token last read, or ''; the new token; the assignment's epoch;
--       the owner's UID; the space's generation
-- Returns for each shard: status; token, sequence and epoch as the record has them now;
--       1 if it was acquired with an empty schedule and queue, else 0.
--       The status is 0 for acquired, 1 for another token, 2 for a higher epoch, 3 for a later
--       generation, 4 for a record that cannot be read, with the error in place of the token.
--       The sequence is text, which keeps all its digits.
local wrote = false

local function acquire(key, last, new, claimed, owner, joined)
  local record = redis.pcall('HMGET', key, '#fence', '#epoch', '#generation')
  local token, seq = string.match(record[1] or ':0', '^(.*):(%d+)$')
  local epoch, generation = tonumber(record[2] or 0), tonumber(record[3] or 0)

  if record.err or not (token and epoch and generation) then
    return 4, record.err or 'its record is damaged', '0', 0
  elseif generation > tonumber(joined) then
    return 3, token, seq, epoch
  elseif token == new then
    return 0, token, seq, epoch
  elseif epoch > tonumber(claimed) then
    return 2, token, seq, epoch
  elseif epoch == tonumber(claimed) and token ~= last then
    return 1, token, seq, epoch
  end

  -- Removing first lets the writes through on a full Redis, so reads survive a failover there.
  if not wrote then
    redis.call('HDEL', key, '#owner')
    wrote = true
  end
  -- The sequence never restarts, so a record that Redis has set back can be told.
  redis.call('HSET', key, '#fence', new .. ':' .. seq, '#epoch', claimed, '#owner', owner)
  if generation < tonumber(joined) then
    redis.call('HSET', key, '#generation', joined)
  end
  return 0, new, seq, tonumber(claimed)
end

local function empty(key)
  return redis.pcall('ZCOUNT', key, '-inf', '+inf') == 0
end

local out = {}
for n = 0, #KEYS / 3 - 1 do
  local k, at = 3 * n, 5 * n
  out[at + 1], out[at + 2], out[at + 3], out[at + 4] = acquire(KEYS[k + 1], unpack(ARGV, at + 1, at + 5))
  out[at + 5] = out[at + 1] == 0 and empty(KEYS[k + 2]) and empty(KEYS[k + 3]) and 1 or 0
end
return out
