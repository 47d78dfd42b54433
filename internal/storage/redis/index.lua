-- Reads one range of an index in several shards, each together with the word on whether it is whole there.
-- It follows ordered.lua.
--
-- KEYS: for each shard: the shard, its order
-- ARGV: the index's id; the range's min, max and limit
-- Returns for each shard its names, or their count where the limit is zero; or else 'building', or 'unacquired'.
-- On a replica it fails, since that may lack an acknowledged write.
local index, min, max, limit = ' ' .. ARGV[1] .. ' ', ARGV[2], ARGV[3], tonumber(ARGV[4])
local probe = redis.pcall('HDEL', KEYS[1], '#none')
if type(probe) == 'table' and string.find(probe.err, 'READONLY', 1, true) then
  return probe
end

local out, known = {}, nil
for k = 1, #KEYS, 2 do
  local whole, answer = redis.call('HGET', KEYS[k], '#whole'), nil
  if whole and (whole == known or string.find(' ' .. whole .. ' ', index, 1, true)) then
    local names, count = ordered(KEYS[k + 1], min, max, limit)
    known, answer = whole, limit == 0 and count or names
  else
    answer = redis.call('HGET', KEYS[k], '#fence') and 'building' or 'unacquired'
  end
  out[(k + 1) / 2] = answer
end
return out
