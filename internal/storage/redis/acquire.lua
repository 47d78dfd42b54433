-- Puts a new token in each shard's record, if the claim's epoch is above the record's,
-- or the old token is as the caller last read it. Either way a second run changes nothing.
--
-- KEYS: for each shard: the shard, its schedule, its queue, its order
-- ARGV: for each shard: the token last read, or ''; the new token; the assignment's epoch;
--       the owner's UID; the space's generation; the owner's record.Upkeep, or 'same'
-- Returns for each shard: status; token, sequence and epoch as the record has them now;
--       1 if it was acquired with empty sorted sets, no build under way and no change feed, else 0.
--       The status is 0 for acquired, 1 for another token, 2 for a higher epoch, 3 for a later
--       generation, 4 for a record that cannot be read, with the error in place of the token.
--       The sequence is text, which keeps all its digits.
local wrote = false

-- Returns the fields that make the shard's record of its indexes true of an owner with another upkeep.
local function keepUp(upkeep, whole, unused)
  local indexes, still = string.match(upkeep, ' (.*)') or '', {}
  if unused then return {'#kept', upkeep, '#whole', indexes} end
  for index in string.gmatch(whole, '[^ ]+') do
    if string.find(upkeep .. ' ', ' ' .. index .. ' ', 1, true) then still[#still + 1] = index end
  end
  return {'#kept', upkeep, '#whole', table.concat(still, ' '), '#build', '{}'}
end

local function acquire(key, last, new, claimed, owner, joined, upkeep)
  local record = redis.pcall('HMGET', key, '#fence', '#epoch', '#generation', '#kept', '#whole')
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
  local indexes, reshaped = {}, generation < tonumber(joined)
  if upkeep == 'same' then upkeep = not reshaped and record[4] or '' end
  if (record[4] or upkeep ~= '') and (record[4] ~= upkeep or reshaped) then
    -- A local region writes with no fence, and keeps no index up.
    indexes = keepUp(upkeep, not reshaped and record[5] or '', not record[1] and joined == '0')
  end
  redis.call('HSET', key, '#fence', new .. ':' .. seq, '#epoch', claimed, '#owner', owner, unpack(indexes))
  if reshaped then
    redis.call('HSET', key, '#generation', joined)
  end
  return 0, new, seq, tonumber(claimed)
end

local function empty(key)
  return redis.pcall('ZCOUNT', key, '-inf', '+inf') == 0
end

local out = {}
for n = 0, #KEYS / 4 - 1 do
  local k, at = 4 * n, 5 * n
  out[at + 1], out[at + 2], out[at + 3], out[at + 4] = acquire(KEYS[k + 1], unpack(ARGV, 6 * n + 1, 6 * n + 6))
  out[at + 5] = out[at + 1] == 0 and empty(KEYS[k + 2]) and empty(KEYS[k + 3]) and empty(KEYS[k + 4])
    and not redis.call('HGET', KEYS[k + 1], '#build') and not redis.call('HGET', KEYS[k + 1], '#feed') and 1 or 0
end
return out
